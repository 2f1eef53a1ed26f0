name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.100"

# Each binary takes about 30 minutes and 10.5 GB of memory (CONTRIBUTING.md, Build times). Linux runners have 16 GB in a public
# repository and about 7 GB in a private one: there, name larger ones in the variables LINUX_RUNNER and LINUX_ARM_RUNNER.
jobs:
  test:
    uses: ./.github/workflows/ci.yml

  function:
    strategy:
      matrix:
        include:
          - {arch: x86_64, target: x86_64-unknown-linux-gnu}
          - {arch: arm64, target: aarch64-unknown-linux-gnu}
    runs-on: ${{ vars.LINUX_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target ${{ matrix.target }}
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make dist-function ARCH=${{ matrix.arch }}
      - uses: actions/upload-artifact@v6
        with:
          name: function-${{ matrix.arch }}
          path: dist/*.zip
          if-no-files-found: error

  cli:
    strategy:
      matrix:
        include:
          - name: linux-x86_64
            os: ${{ vars.LINUX_RUNNER || 'ubuntu-24.04' }}
            profile: dist
          - name: linux-arm64
            os: ${{ vars.LINUX_ARM_RUNNER || 'ubuntu-24.04-arm' }}
            profile: dist
          # The standard runner has 7 GB. It swaps even with this profile, which needs 8.4.
          - name: macos-arm64
            os: ${{ vars.MACOS_RUNNER || 'macos-15' }}
            profile: release
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make dist-cli PROFILE=${{ matrix.profile }}
      - name: Check that the binary runs and has the tag's version
        run: |
          tar -xzf dist/nodetag-${{ matrix.name }}.tar.gz -C "$RUNNER_TEMP"
          test "$("$RUNNER_TEMP/nodetag" --version)" = "nodetag ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v6
        with:
          name: cli-${{ matrix.name }}
          path: dist/*.tar.gz
          if-no-files-found: error

  templates:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make dist-templates
      - uses: actions/upload-artifact@v6
        with:
          name: templates
          path: |
            dist/*.yaml
            dist/*.json
          if-no-files-found: error

  publish:
    needs: [test, function, cli, templates]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - run: sha256sum nodetag-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes nodetag-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
