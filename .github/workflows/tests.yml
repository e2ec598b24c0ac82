name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  nox:
    name: ${{ matrix.sessions }} on ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.13"]
        # These install the newest version of each dependency.
        sessions: [tests package]
        include:
          - { os: ubuntu-latest, python: "3.11", sessions: oldest }
          - { os: ubuntu-latest, python: "3.11", sessions: lint types docs fuzz browser }
          - { os: ubuntu-latest, python: "3.11", sessions: parity comparators }
    steps:
      - uses: actions/checkout@v4
        with:
          # Some tests run the last release from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install nox
      - run: python -m nox -s ${{ matrix.sessions }}
