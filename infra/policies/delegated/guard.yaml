# yaml-language-server: $schema=../../policy.schema.json
#
# The platform team's limits. They have a parameter of their own, so a bad push of policy.yaml cannot delete them.
# Push this first. Without it, a team's parameter would reach everything:
#
#   nodetag policy push guard.yaml --name guard
#   nodetag policy push policy.yaml
#   nodetag policy push teams/ml.yaml --name teams/ml
#   nodetag policy push teams/payments.yaml --name teams/payments
#
# To limit the role too, deploy with AllowedTagKeys=CostCenter,Environment,Project,ml:*,payments:*

protect: [CostCenter, Environment]

delegate:
  teams/ml:
    match: {nodegroup: [ml-*, gpu-*]}
    keys: [Project, "ml:*"]
  teams/payments:
    match: {cluster: payments-*, kind: [managed, karpenter]}
    keys: [Project, "payments:*"]
