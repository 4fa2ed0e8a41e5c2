# Builds and tries the wheel of a tag. It is kept as an artifact, and published nowhere.
name: Wheel

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/wheel
      - run: scripts/check-install target/wheels/arraybench-*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: wheel
          path: target/wheels/arraybench-*.whl
