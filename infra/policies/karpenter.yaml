# yaml-language-server: $schema=../policy.schema.json
#
# Karpenter: each node pool is a node group. It has no ASG, so an instance is tagged once it runs.
# Deploy with EnableKarpenter=true.

match:
  kind: karpenter

inherit:
  cluster: "*"

# Leave Name to Karpenter. Its older IAM roles find their instances by that tag, and could not
# manage one that was renamed.
tags:
  NodePool: "{nodegroup}"
  Lifecycle: "{lifecycle}"

prune: true

rules:
  - name: machine-learning
    match:
      nodegroup: gpu-*
    tags:
      Team: ml
