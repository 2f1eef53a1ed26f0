# yaml-language-server: $schema=../../policy.schema.json
#
# The platform team's tags, for every node. guard.yaml says how to push these four files.

match: {kind: [managed, karpenter]}

inherit:
  cluster: [CostCenter, Environment]

# A team's own value wins over this one.
defaults:
  Project: shared

prune: true
