name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/cache@v6
        with:
          path: |
            ~/.cache/clbench
            ~/.cache/huggingface
          key: inputs-${{ hashFiles('constraints.txt', 'clbench/data/**', 'clbench/models/**') }}
      - name: Install LaTeX
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends texlive-latex-base texlive-latex-recommended
      - run: make lint
      - run: make test
      - run: make check ARGS="--junit check.xml"
      - run: make check-banking77
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: check
          path: check.xml
          if-no-files-found: ignore
