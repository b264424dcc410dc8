name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11" # the oldest that is supported
      - run: python -m pip install -e '.[dev]'
      - run: ruff check
      - run: ruff format --check
      - run: mypy
      - run: lint-imports
