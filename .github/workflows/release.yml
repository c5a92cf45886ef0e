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
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu, addon: linux-x64 }
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-musl, addon: linux-x64-musl }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, addon: linux-arm64 }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl, addon: linux-arm64-musl }
          - { os: macos-latest, target: aarch64-apple-darwin, addon: darwin-arm64 }
          - { os: macos-15-intel, target: x86_64-apple-darwin, addon: darwin-x64 }
          - { os: windows-latest, target: x86_64-pc-windows-msvc, addon: win32-x64 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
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
      - run: rustup toolchain install 1.95 --profile minimal --target ${{ matrix.target }} && rustup default 1.95
      - run: python -m pip install maturin
      - run: python -m pip install ziglang cargo-zigbuild
        if: runner.os == 'Linux'
      - run: bash .ci/package ${{ matrix.target }} ${{ matrix.addon }}

      - name: Try what was built
        if: ${{ !endsWith(matrix.target, 'musl') }}
        run: |
          python -m pip install dist/*.whl
          python -c 'import redial_http; redial_http.install()'
          redial demo
          mkdir bindings/node/addons && cp dist/*.node bindings/node/addons
          node -e 'require("./bindings/node").createFetch()'

      - uses: actions/upload-artifact@v4
        with:
          name: binary-and-wheels-${{ matrix.target }}
          path: |
            dist/*.tar.gz
            dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: addon-${{ matrix.target }}
          path: dist/*.node

  source:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - run: pipx run maturin sdist --manifest-path bindings/python/Cargo.toml --out dist
      - run: pipx run maturin sdist --manifest-path crates/redial-cli/Cargo.toml --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist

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
