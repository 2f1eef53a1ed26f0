output "function_name" {
  description = "The function, for manual replays."
  value       = aws_cloudformation_stack.this.outputs["FunctionName"]
}

output "function_arn" {
  description = "The ServiceToken of the custom resource."
  value       = aws_cloudformation_stack.this.outputs["FunctionArn"]
}

output "stack_outputs" {
  description = "Every output of the stack, by its name in template.yaml."
  value       = aws_cloudformation_stack.this.outputs
}
