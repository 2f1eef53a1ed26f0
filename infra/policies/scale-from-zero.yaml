# yaml-language-server: $schema=../policy.schema.json
#
# Scale from zero: hints on each ASG tell Cluster Autoscaler what a node would look like while the
# group has none.

# Labels and taints are copied from every managed node group.
autoscaler:
  copy_labels: ["*", "!alpha.eksctl.io/*"]
  # `windows` adds nothing to a Linux group.
  derive: [ephemeral-storage, windows]

rules:
  - name: ci-runners
    match:
      nodegroup: ci-*
    autoscaler:
      # The kubelet sets this label, so EKS does not know of it.
      labels: {example.com/runner: "true"}
      options: {scaledownunneededtime: 2m}
