# yaml-language-server: $schema=../policy.schema.json
#
# Taking over from another tool, in the clusters that it no longer tags. Tags and hints that are
# right already become nodetag's own, and from then on follow the node group.

except:
  cluster_tags: {TaggedBy: terraform}

inherit:
  cluster: [Environment]
  nodegroup: [CostCenter, Team]

autoscaler: true
adopt: true
prune: true

# A value that matches none of these is a `required` finding.
require:
  Environment: [production, staging]
  CostCenter: "????"
