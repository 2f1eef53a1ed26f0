# Stores the labels of Kubernetes namespaces as the table namespaces.csv, every hour.
# Copy it to .github/workflows/, and follow docs/guides/kubernetes-labels.md under "On a schedule".
name: nodetag namespaces

on:
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions: {}

# An older table never replaces a newer one.
concurrency:
  group: nodetag-namespaces

env:
  # Separated by commas.
  LABELS: team
  # Their names in EKS, separated by spaces. A cluster that you take out loses its rows.
  CLUSTERS: prod staging
  # A table that would change more tags is not stored.
  MAX_CHANGES: 100
  NODETAG_URL: ${{ vars.NODETAG_URL }}
  NODETAG_SHA256: ${{ vars.NODETAG_SHA256 }}

defaults:
  run:
    shell: bash

jobs:
  push:
    # It needs kubectl and the AWS CLI, and must reach each cluster's API server.
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install nodetag
        working-directory: ${{ runner.temp }}
        run: |
          curl --fail --silent --show-error --location --output nodetag.tar.gz "$NODETAG_URL"
          sha256sum --check <<< "$NODETAG_SHA256  nodetag.tar.gz"
          sudo tar -xzf nodetag.tar.gz -C /usr/local/bin nodetag
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.NODETAG_NAMESPACES_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      # The first command that fails ends the step, so nothing is pushed unless every cluster was read.
      - name: Push the table
        run: |
          read -r -a clusters <<< "$CLUSTERS"
          for cluster in "${clusters[@]}"; do
            aws eks update-kubeconfig --name "$cluster" --alias "$cluster"
          done
          bash namespaces-table.sh "$LABELS" "${clusters[@]}" > namespaces.csv
          nodetag policy push namespaces.csv --yes --max-changes "$MAX_CHANGES"
