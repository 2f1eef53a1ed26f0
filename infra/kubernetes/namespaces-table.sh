#!/usr/bin/env bash
# Prints a nodetag table of namespaces and their labels. docs/guides/kubernetes-labels.md says how to use it.
#
# A missing row changes or deletes tags, so this prints either the whole table or nothing.
# Kubernetes allows no comma, quote or wildcard in a name or a label, so no cell needs quotes.
set -euo pipefail
export LC_ALL=C

fail() {
  printf 'error: %s\n' "$1" >&2
  exit 1
}

# nodetag ignores capitals, so it cannot tell such names apart.
repeated() {
  printf '%s\n' "$@" | tr '[:upper:]' '[:lower:]' | sort | uniq -d | paste -s -d ' ' -
}

if [ $# -lt 2 ]; then
  cat >&2 << 'END'
usage: namespaces-table.sh LABEL[,LABEL...] CLUSTER[=CONTEXT]...

  LABEL    a label of namespaces, which becomes a column
  CLUSTER  the cluster's name in EKS
  CONTEXT  its kubectl context, if that has another name

example: namespaces-table.sh team,cost-center prod staging=my-context > namespaces.csv
END
  exit 1
fi

header="Cluster,Namespace,$1"
label_key='[A-Za-z0-9][A-Za-z0-9._/-]*'
[[ $1 =~ ^$label_key(,$label_key)*$ ]] || fail "'$1' is not a list of labels. Write it like team,cost-center"
IFS=, read -r -a labels <<< "$1"
shift
twice=$(repeated Cluster Namespace "${labels[@]}")
[ -z "$twice" ] || fail "the table would have two columns named $twice"

for argument in "$@"; do
  [[ $argument =~ ^[A-Za-z0-9][A-Za-z0-9_-]*(=.+)?$ ]] ||
    fail "'$argument' is not the name of an EKS cluster. For a context with another name, write CLUSTER=CONTEXT"
done
twice=$(repeated "${@%%=*}")
[ -z "$twice" ] || fail "two clusters are named $twice. Make a table for each"

template='{{range .items}}{{.metadata.name}}'
for label in "${labels[@]}"; do
  template+=",{{with .metadata.labels}}{{with index . \"$label\"}}{{.}}{{end}}{{end}}"
done
template+='{{"\n"}}{{end}}'

rows=
for argument in "$@"; do
  cluster=${argument%%=*} context=${argument#*=}
  listed=$(kubectl get namespaces --context="$context" --request-timeout=60s --output=go-template --template="$template") ||
    fail "kubectl could not list the namespaces of $cluster"
  [ -n "$listed" ] || fail "kubectl listed no namespaces in $cluster"
  # A row with no label gives no value, and a table has only 8 KB.
  labelled=$(sed -n "/,[^,]/s/^/$cluster,/p" <<< "$listed")
  [ -n "$labelled" ] || fail "no namespace in $cluster has any of these labels: ${labels[*]}. Label one, or leave the cluster out"
  rows+=$labelled$'\n'
done

for index in "${!labels[@]}"; do
  values=$(cut -d , -f $((index + 3)) <<< "$rows")
  [ -n "$values" ] || fail "no namespace has the label ${labels[index]}. Check its spelling, or leave it out"
done

# Sorted, the same labels give the same text, which nodetag does not store again.
sorted=$(printf %s "$rows" | sort)
printf '%s\n' "$header" "$sorted"
