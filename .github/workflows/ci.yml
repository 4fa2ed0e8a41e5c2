name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 --component clippy,rustfmt && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - name: Get micromamba, which installs PyTorch
        uses: mamba-org/setup-micromamba@v2
      - name: Let the full-disk tests mount a small tmpfs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  gate:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      # The checkout is the pull request merged into its base, which is the first parent.
      - name: Gate the pull request against its base
        run: |
          status=0
          scripts/gate HEAD^1 --out results/gate || status=$?
          if [ -f results/gate/summary.md ]; then
            cat results/gate/summary.md >> "$GITHUB_STEP_SUMMARY"
          fi
          if [ "$status" = 3 ]; then
            echo "::warning title=arraybench::The gate was inconclusive. See the job summary."
            status=0
          fi
          exit "$status"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: arraybench-report
          path: results/gate
