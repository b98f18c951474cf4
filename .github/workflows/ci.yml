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

  # This job has never run. Until it has passed once, its failure does not fail the workflow.
  windows-build:
    runs-on: windows-2022
    timeout-minutes: 40
    continue-on-error: true
    defaults:
      run:
        shell: bash
    env:
      CUDAGEN_ARCH: "86"
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - uses: Swatinem/rust-cache@v2
      - run: cargo install --locked --debug --features cli --path .
      - run: cargo cudagen toolkit install 13.0
      - run: cargo cudagen doctor
      - name: Build each template, then check that a second build has nothing to do
        run: |
          for template in kernel static cmake; do
            project="$RUNNER_TEMP/try-$template"
            cargo cudagen new "$project" --template "$template" --cudagen "$GITHUB_WORKSPACE"
            cargo build --manifest-path "$project/Cargo.toml"
            cargo build --verbose --manifest-path "$project/Cargo.toml" 2>&1 | tee "$project.log"
            if grep Running "$project.log"; then exit 1; fi
          done
      - name: Write committed bindings, and build with them
        run: |
          cd "$RUNNER_TEMP/try-static"
          sed -i 's/^kind = "static"/&\nbindings = "bindings"/' Cargo.toml
          cargo cudagen bindings
          cargo build

  windows:
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v4
      - uses: dtolnay/rust-toolchain@stable
      - run: cargo check --locked --features cli
