name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11" # the oldest that is supported
      - run: sudo apt-get update && sudo apt-get install -y clang pocl-opencl-icd
      - run: python -m pip install -e '.[dev]'
      - run: ruff check
      - run: ruff format --check
      - run: mypy
      - run: lint-imports
      - run: pytest -n 2
