# yaml-language-server: $schema=../policy.schema.json
#
# Tags per node group over a default. The top level applies first, then the rules in order, and the
# last value for a key wins.

# Only where nobody else gives a value, for example in a launch template.
defaults:
  Team: platform
  Name: "{cluster}-{nodegroup}"

prune: true

rules:
  - name: machine-learning
    match:
      nodegroup: [ml-*, gpu-*]
    tags:
      Team: ml
      CostCenter: "0042"

  # A group's own `team` label wins over both.
  - name: labelled
    match:
      labels: {team: "*"}
    tags:
      Team: "{label:team}"

  - name: office-hours
    except: {cluster: prod*}
    targets: [asg]
    tags:
      Schedule: office-hours
