# Renames CostCenter to acme:cost-center, with an overlap so that no report has a hole.
#
# 1. Push this. Whatever has CostCenter gets the new key beside it.
# 2. Activate the new key for billing, and move reports and tools to it.
# 3. Remove CostCenter from `inherit`, uncomment `remove`, and push again. Each resource loses the old key only after
#    it has the new one.
match: {kind: [managed, karpenter]}

spellings:
  acme:cost-center: [CostCenter]

# Clusters and node groups can keep the old key: it is read as the new one.
inherit:
  cluster: [acme:cost-center, CostCenter]
  nodegroup: [acme:cost-center, CostCenter]

# remove: [CostCenter]
