# yaml-language-server: $schema=../policy.schema.json
#
# EKS Auto Mode: each node pool is a node group. That includes the built-in pools, which have no other
# way to get custom tags. Deploy with EnableAutoMode=true.

match:
  kind: auto-mode

inherit:
  cluster: "*"

tags:
  NodePool: "{nodegroup}"

defaults:
  Name: "{cluster}-{nodegroup}"

prune: true
