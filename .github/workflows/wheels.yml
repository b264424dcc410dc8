name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12" # newer than the wheel's own, which tries its stable ABI
      - name: Build
        run: |
          python -m pip install 'cibuildwheel>=3,<4'
          python -m cibuildwheel --output-dir wheelhouse
      - name: Install an OpenCL driver
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y pocl-opencl-icd
      # Metal's tests run on the real device wherever the runner has one.
      - name: Test the wheel
        run: |
          wheels=(wheelhouse/*.whl)
          python -m pip install "${wheels[0]}[test]"
          rm equihash/__init__.py # or Python would import the source in the wheel's place
          equihash devices --check
          pytest
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse/*.whl

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist/*.tar.gz
