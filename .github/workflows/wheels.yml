# Builds the packages of a release, and tests each as a user gets it. Nothing is published: the files are artifacts.
name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  ORT_DISABLE_TELEMETRY: "1"
  PYTHONUTF8: "1"

jobs:
  # One abi3 wheel serves every Python from 3.11 on.
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: universal2-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2014"
          args: --release --locked --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist/*.whl
          if-no-files-found: error

  test:
    needs: wheel
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      # Tests compare text files byte for byte.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v5
        with:
          name: wheel-${{ matrix.runner }}
          path: dist
      - name: Run the wheel with only its own dependencies
        run: |
          python -m pip install --upgrade "pip>=25.1"
          python -m pip install --only-binary :all: dist/*.whl
          tensorplan shrink examples/encoder.onnx --shape tokens=8,512 --output small.onnx
      - name: Run the tests
        run: |
          python -m pip install --group test
          python -m pytest -n auto

  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Build from the sdist and run it
        run: |
          python -m pip install dist/*.tar.gz
          tensorplan shrink examples/encoder.onnx --shape tokens=8,512 --output small.onnx
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error
