# Builds what a release consists of, and keeps it as the run's artifacts. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Linux, since what is built there needs its C library or a newer one.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95

      - name: Binary
        run: |
          cargo install --locked --path crates/redial-cli --root binary --target-dir target
          binary/bin/redial demo
          cp LICENSE-* README.md binary/bin
          tar -czf "redial-$RUNNER_OS-$RUNNER_ARCH.tar.gz" -C binary/bin .
      - name: Addon
        working-directory: bindings/node
        run: node build.js && node -e 'require("./lib").createFetch()'
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --manifest-path bindings/python/Cargo.toml --out wheels --target-dir target/wheel
          rust-toolchain: "1.95"
          manylinux: "2_28"
      - run: python -m pip install wheels/*.whl && python -c 'import redial_http; redial_http.Transport()'

      - uses: actions/upload-artifact@v4
        with:
          name: binary-and-wheel-${{ matrix.os }}
          path: |
            redial-*.tar.gz
            wheels/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: addon-${{ matrix.os }}
          path: bindings/node/addons/*.node

  npm:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: addon-*
          merge-multiple: true
          path: bindings/node/addons
      - run: npm pack --ignore-scripts
        working-directory: bindings/node
      - uses: actions/upload-artifact@v4
        with:
          name: npm
          path: bindings/node/*.tgz
