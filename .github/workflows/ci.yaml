name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt
      # The tests on a real kubelet need root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" RUSTUP_TOOLCHAIN=1.95.0 .ci/run
