# yaml-language-server: $schema=../policy.schema.json
#
# Persistent volumes and their snapshots, by cluster and namespace. Deploy with EnableStorage=true.
# Backup tools select volumes by tag, so name the keys to inherit: "*" could start backups.

match:
  kind: storage

targets: [volumes, snapshots]

inherit:
  cluster: [CostCenter, Environment]

tags:
  Namespace: "{namespace|none}"
  Claim: "{claim|none}"

prune: true

rules:
  - name: web
    match:
      namespace: [shop, checkout]
    tags:
      Team: web
