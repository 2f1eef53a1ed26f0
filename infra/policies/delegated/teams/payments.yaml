# yaml-language-server: $schema=../../../policy.schema.json
#
# Karpenter's nodes are reached only if both the grant and the rule name that kind.

match: {kind: [managed, karpenter]}

tags:
  Project: checkout
  payments:pci: in-scope
