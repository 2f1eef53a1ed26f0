# yaml-language-server: $schema=../policy.schema.json
#
# Self-managed roles and Spot Fleet, in a cluster that need not be in EKS. Here an ASG's `role` tag
# tells controllers, etcd and workers apart.
# Deploy with EnableSelfManaged=true and EnableSpotFleet=true.

match:
  kind: [self-managed, spot-fleet]
  cluster: legacy

tags:
  Environment: production

rules:
  - name: control-plane
    match:
      tags: {role: [controller, etcd]}
    targets: [instances, volumes]
    tags:
      Role: "{nodegroup_tag:role}"

  - name: etcd-backups
    match:
      tags: {role: etcd}
    targets: [instances]
    tags:
      Backup: daily

  # Discovery is for workers alone: Cluster Autoscaler must not scale the control plane.
  - name: workers
    match:
      kind: self-managed
      tags: {role: worker}
    tags:
      Role: worker
    autoscaler:
      discovery: true
      labels: {example.com/pool: general}

  # AWS gives a fleet request's tags to neither its instances nor their volumes.
  - name: fleets
    match:
      kind: spot-fleet
    inherit:
      nodegroup: "*"
    tags:
      Role: worker
      Lifecycle: "{lifecycle}"
