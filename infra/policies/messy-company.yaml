# Three clean keys for a company whose teams each spelled them their own way.
# Push the two tables first: nodetag policy push teams.csv, then owners.csv, then this file.
match: {kind: [managed, karpenter, storage]}

spellings:
  CostCenter: [cost-center, cost_center, costcentre]
  Team: [squad]
  Environment:
    keys: [env]
    values:
      production: [prod, prd]
      staging: [stage, stg]

inherit: {cluster: [Environment]}

# Defaults, so that a resource with its own value, in any spelling, keeps it.
defaults:
  Team:
    - "{nodegroup_tag:Team}"
    - "{label:team}"
    - {table: owners.csv, where: {Namespace: "{namespace}"}}
    - unassigned
  # Finance's sheet, read with the team that the same resource ends up with.
  CostCenter: {table: teams.csv, where: {Team: "{tag:Team}"}, column: Cost centre}

require: [CostCenter, Environment, Team]
