# yaml-language-server: $schema=../policy.schema.json
#
# Cost allocation: the billing keys of clusters and node groups reach the instances and volumes that
# are billed. `nodetag billing` shows whether the keys are activated as cost allocation tags.

# Deploy with EnableKarpenter=true. If you do not run Karpenter, remove it from this list.
match:
  kind: [managed, karpenter]

# Keys that the policy names overwrite any other value, even a launch template's or an EC2NodeClass's.
inherit:
  cluster: [Environment]
  # These win over the cluster's. A Karpenter pool has no tags in AWS, so it gives none of them.
  nodegroup: [CostCenter, Environment, Team]

tags:
  Cluster: "{cluster}"
  # On a Karpenter node, this is the name of its pool.
  NodeGroup: "{nodegroup}"

# These fill in only where nobody else gives a value. So a Karpenter node keeps the CostCenter and
# Team that its EC2NodeClass gave it.
defaults:
  CostCenter: "{cluster_tag:CostCenter}"
  # Spending that nobody has claimed gets a line of its own.
  Team: unassigned

# `nodetag plan --detailed-exitcode` exits with 2 while a resource lacks this key.
require: [CostCenter]

# When a key is removed from its source, it is removed from the nodes too.
prune: true
