name: Release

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
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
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
      - uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse/*.whl

  downloads:
    runs-on: ubuntu-24.04
    container: debian:12 # as for .ci/run
    timeout-minutes: 30
    steps:
      - run: |
          apt-get update
          apt-get install -y --no-install-recommends bzip2 ca-certificates curl git \
            gcc libc6-dev clang gcc-mingw-w64-x86-64-win32 wine wine64
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: for kind in linux hiveos windows windows-wheel; do release/build "$kind" dist; done
      - uses: actions/upload-artifact@v6
        with:
          name: downloads
          path: dist/*

  windows:
    needs: downloads
    runs-on: windows-2025
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: actions/download-artifact@v7
        with:
          name: downloads
          path: dist
      - name: Test the wheel and the download
        shell: bash
        env:
          EQUIHASH_DOWNLOADS: dist
        run: |
          wheels=(dist/*.whl)
          python -m pip install "${wheels[0]}[test]"
          rm equihash/__init__.py
          pytest -m 'not slow and not release and not opt_in'

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz

  release:
    if: github.ref_type == 'tag'
    needs: [wheel, downloads, windows, sdist]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true
      - name: Attach every file to a release, with checksums
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          ls "equihash-${GITHUB_REF_NAME#v}-linux-x86_64.tar.gz" # the tag must be the version
          sha256sum -- *.whl *.tar.gz *.zip > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*
