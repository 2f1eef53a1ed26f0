# Lets the group nodetag-namespaces list namespaces, which is all that namespaces-table.sh asks of a cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nodetag-namespaces
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nodetag-namespaces
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nodetag-namespaces
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: nodetag-namespaces
