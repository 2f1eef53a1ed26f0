# Each month: measures tag coverage, compares it with the last report, and publishes the page for finance.
# Copy it to .github/workflows/, and follow docs/guides/finance.md under "Every month".
name: nodetag report

on:
  schedule:
    - cron: "23 8 1 * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: nodetag-report

env:
  # The keys whose values the page shows, separated by commas.
  BY: Team
  # The run fails, after publishing, if any key is on a smaller share than this.
  FAIL_UNDER: 95
  REPORTS: ${{ vars.NODETAG_REPORTS }}
  PLACES: ${{ vars.NODETAG_PLACES }}
  EXTERNAL_ID: ${{ vars.NODETAG_EXTERNAL_ID }}
  NODETAG_URL: ${{ vars.NODETAG_URL }}
  NODETAG_SHA256: ${{ vars.NODETAG_SHA256 }}

defaults:
  run:
    shell: bash

jobs:
  report:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      id-token: write
    steps:
      - name: Install nodetag
        working-directory: ${{ runner.temp }}
        run: |
          curl --fail --silent --show-error --location --output nodetag.tar.gz "$NODETAG_URL"
          sha256sum --check <<< "$NODETAG_SHA256  nodetag.tar.gz"
          sudo tar -xzf nodetag.tar.gz -C /usr/local/bin nodetag
      # Pull requests can use the role that reads the accounts, so the bucket has a role of its own.
      - &bucket
        uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.NODETAG_REPORT_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Fetch the earlier reports
        run: |
          aws s3 sync "${REPORTS:?set the variable NODETAG_REPORTS}" earlier --exclude '*' --include '????-??.json' --only-show-errors
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.NODETAG_PLAN_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      # Incomplete figures end the job here, so that nobody reads them or compares with them.
      - name: Measure
        run: |
          shopt -s nullglob
          month=$(date -u +%Y-%m)
          read -r -a arguments <<< "${PLACES//[$'\r\n']/ }"
          if [[ "$PLACES" =~ --(org|ou|accounts) ]]; then
            arguments+=(--role=nodetag-reader ${EXTERNAL_ID:+"--external-id=$EXTERNAL_ID"})
          fi
          while read -r key; do arguments+=(${key:+"--by=$key"}); done <<< "${BY//,/$'\n'}"
          # A second run in a month still compares with the month before.
          compare=()
          for report in earlier/*.json; do
            if [[ "$report" < "earlier/$month.json" ]]; then compare=("--compare=$report"); fi
          done

          # Messages hold anybody's text, so none may start a line of the log.
          touch messages.txt
          trap 'sed "s/^/nodetag: /" messages.txt' EXIT
          mkdir new
          status=0
          nodetag coverage "${arguments[@]}" --output json > "new/$month.json" 2>> messages.txt
          nodetag coverage "${arguments[@]}" "${compare[@]}" --output html --fail-under "$FAIL_UNDER" \
            > "new/$month.html" 2>> messages.txt || status=$?
          case $status in
            0) ;;
            2) touch too-low ;;
            *) exit "$status" ;;
          esac
          cp "new/$month.html" new/index.html
      - *bucket
      - name: Publish
        run: aws s3 cp new "$REPORTS" --recursive --only-show-errors
      - name: Check the threshold
        run: |
          if [ -e too-low ]; then
            echo "::error::A key is on less than $FAIL_UNDER%. The step Measure names it, and the page says why."
            exit 1
          fi
