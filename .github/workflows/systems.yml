# Builds, tests and packages Guichet on each real system.
name: Systems

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
      - name: Let bubblewrap make its namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup update stable
      - run: .ci/run
      - run: scripts/package
      - uses: actions/upload-artifact@v4
        with:
          name: linux
          path: target/dist

  other:
    name: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: windows, runner: windows-2025, target: x86_64-pc-windows-gnu, program: guichet.exe }
          - { system: macos, runner: macos-15, target: aarch64-apple-darwin, program: guichet }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    env:
      PYTHON: python
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install wheel
      - name: Install the GNU tools that the packaging uses
        if: matrix.system == 'macos'
        run: |
          brew install coreutils gnu-tar
          echo "$(brew --prefix coreutils)/libexec/gnubin" >>"$GITHUB_PATH"
          echo "$(brew --prefix gnu-tar)/libexec/gnubin" >>"$GITHUB_PATH"
      - run: rustup default stable-${{ matrix.target }}
      - run: cargo test --locked --package guichet-core --package guichet-os
      - run: cargo build --release --locked --package guichet
      - run: node crates/guichet/tests/clients/smoke.js target/release/${{ matrix.program }}
      - run: scripts/package ${{ matrix.system }} target/release/${{ matrix.program }}
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.system }}
          path: target/dist
