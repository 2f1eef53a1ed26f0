# Comments on a pull request with what its policy and tables would change, and stores them once it is merged.
# Copy it to .github/workflows/ and set the variables that docs/guides/pull-requests.md lists.
name: nodetag policy

on:
  pull_request:
    paths: [policy.yaml, tables/*.csv]
  push:
    branches: [main]
    paths: [policy.yaml, tables/*.csv]
  # These two reach new accounts. They also replace a policy that was rolled back.
  schedule:
    - cron: "43 5 * * *"
  workflow_dispatch:
    inputs:
      max_changes:
        description: Store nothing if more tags would change. Empty for the usual limit.
        type: string

permissions: {}

# A later merge waits for an earlier one.
concurrency:
  group: nodetag-policy-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  POLICY_FILE: policy.yaml
  POLICY_NAME: policy
  TABLES_FOLDER: tables
  # Tables that another job pushes, separated by spaces. A copy in the folder would be older.
  SKIPPED_TABLES: namespaces.csv
  # Take `held` out to let a pull request change a protected key. Run `nodetag apply` after such a merge.
  FAIL_ON: tag-policy,required,held
  PLACES: ${{ vars.NODETAG_PLACES }}
  EXTERNAL_ID: ${{ vars.NODETAG_EXTERNAL_ID }}
  NODETAG_URL: ${{ vars.NODETAG_URL }}
  NODETAG_SHA256: ${{ vars.NODETAG_SHA256 }}

defaults:
  run:
    shell: bash

jobs:
  plan:
    # A fork's pull request gets no OIDC token, and may not comment.
    if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    env:
      ROLE: nodetag-reader
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - &install
        name: Install nodetag
        working-directory: ${{ runner.temp }}
        run: |
          curl --fail --silent --show-error --location --output nodetag.tar.gz "$NODETAG_URL"
          sha256sum --check <<< "$NODETAG_SHA256  nodetag.tar.gz"
          sudo tar -xzf nodetag.tar.gz -C /usr/local/bin nodetag
      - &choose
        name: Choose the files and places
        run: |
          shopt -s nullglob
          arguments=("$POLICY_FILE")
          for table in "$TABLES_FOLDER"/*.csv; do
            if [[ " $SKIPPED_TABLES " != *" ${table##*/} "* ]]; then arguments+=("$table"); fi
          done
          read -r -a places <<< "${PLACES//[$'\r\n']/ }"
          arguments+=("--name=$POLICY_NAME" "${places[@]}")
          if [[ "$PLACES" =~ --(org|ou|accounts) ]]; then
            arguments+=("--role=$ROLE" ${EXTERNAL_ID:+"--external-id=$EXTERNAL_ID"})
          fi
          printf '%s\0' "${arguments[@]}" > "$RUNNER_TEMP/arguments"
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.NODETAG_PLAN_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      # Tags and errors are anybody's text, so they travel only in files.
      - name: Comment with the plan
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
        run: |
          comment="$RUNNER_TEMP/comment.md" errors="$RUNNER_TEMP/errors.txt" status=0
          mapfile -d '' arguments < "$RUNNER_TEMP/arguments"
          nodetag policy push "${arguments[@]}" --dry-run --output markdown --fail-on "$FAIL_ON" \
            > "$comment" 2> "$errors" || status=$?
          # 2 means a whole plan that has one of those findings.
          if [ "$status" -ne 0 ] && [ "$status" -ne 2 ]; then
            printf 'nodetag could not plan this policy:\n\n' > "$comment"
            # Indented, it is a code block that nothing in it can end.
            head -c 10000 "$errors" | tr -d '\r' | sed 's/^/    /' >> "$comment"
          fi
          sed 's/^/nodetag: /' "$errors"
          gh pr comment "$PULL_REQUEST" --repo "$GITHUB_REPOSITORY" --body-file "$comment"
          exit "$status"

  push:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      id-token: write
    env:
      ROLE: nodetag-operator
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - *install
      - *choose
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.NODETAG_PUSH_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Push
        env:
          MAX_CHANGES: ${{ inputs.max_changes || vars.NODETAG_MAX_CHANGES || 1000 }}
        run: |
          mapfile -d '' arguments < "$RUNNER_TEMP/arguments"
          # Only a merge has a plan that somebody has read.
          if [ "$GITHUB_EVENT_NAME" != push ]; then arguments+=("--max-changes=$MAX_CHANGES"); fi
          nodetag policy push "${arguments[@]}" --yes
