# Deploys the SAM template itself, so that the stack has one definition.

locals {
  policy_path = lookup(var.parameters, "PolicyPath", "/nodetag")
}

resource "aws_s3_object" "package" {
  bucket = var.bucket
  # CloudFormation updates the function only when the key changes.
  key    = "nodetag/${filesha256(var.package)}.zip"
  source = var.package

  # A failed update rolls back to the old zip, so that one must go last.
  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_ssm_parameter" "table" {
  for_each = var.tables

  name           = "${local.policy_path}/${each.key}"
  type           = "String"
  tier           = "Intelligent-Tiering"
  insecure_value = each.value
  tags           = var.tags

  # Without this, Terraform deletes a table before it updates the policy that still uses it.
  lifecycle {
    create_before_destroy = true
  }
}

resource "aws_ssm_parameter" "policy" {
  count = var.policy == null ? 0 : 1

  name           = "${local.policy_path}/policy"
  type           = "String"
  tier           = "Intelligent-Tiering"
  insecure_value = var.policy
  tags           = var.tags

  # A policy is invalid while a table that it uses is missing.
  depends_on = [aws_ssm_parameter.table]
}

resource "aws_cloudformation_stack" "this" {
  name         = var.stack_name
  capabilities = ["CAPABILITY_IAM", "CAPABILITY_AUTO_EXPAND"]
  parameters   = merge(var.parameters, { Architecture = var.architecture })
  tags         = var.tags

  # The one edit that `sam deploy` makes too.
  template_body = replace(
    file("${path.module}/../../template.yaml"),
    "CodeUri: functions/tagger",
    "CodeUri: s3://${aws_s3_object.package.bucket}/${aws_s3_object.package.key}",
  )

  # The first sweep runs as the stack is created, and should find the policy and its tables.
  depends_on = [aws_ssm_parameter.policy, aws_ssm_parameter.table]
}
