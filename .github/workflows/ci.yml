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
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
        with:
          components: clippy, rustfmt
          targets: x86_64-pc-windows-msvc
      - uses: mamba-org/setup-micromamba@v2
      - uses: Swatinem/rust-cache@v2
      - name: Allow the sandbox in which the tests' workers run
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  oldest-rust:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@1.88
      - run: cargo check --locked --features remote

  windows:
    runs-on: windows-2022
    timeout-minutes: 90
    env:
      CARGO_INCREMENTAL: "0"
      CARGO_PROFILE_DEV_DEBUG: "false"
      # This drive keeps 8.3 names, which the tests of paths need, and the checkout's does not.
      CARGO_TARGET_DIR: C:\target
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
        with:
          components: clippy
      - name: Build a scaffold outside the developer prompt
        shell: bash
        env:
          CUDAGEN_ARCH: "86"
          CUDAGEN_HOME: C:\target\tools
        run: |
          cudagen() { cargo run --features remote --bin cargo-cudagen -- "$@"; }
          cudagen toolkit install 13.0
          cudagen new "$RUNNER_TEMP/first" --template static
          cargo build --manifest-path "$RUNNER_TEMP/first/Cargo.toml"
      - name: Enter Visual Studio's developer prompt
        uses: ilammy/msvc-dev-cmd@v1
      - name: Install the toolkit, and run the tests
        run: cargo xtask test --windows
