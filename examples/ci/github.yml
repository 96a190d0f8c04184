# Copy to .github/workflows/. Set the repository variable RECSTRESS_SOURCE to git+URL, the URL of a recstress clone.
name: load test
on: pull_request
permissions:
  contents: read
jobs:
  recstress:
    runs-on: ubuntu-latest
    env:
      RECSTRESS_SOURCE: ${{ vars.RECSTRESS_SOURCE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "$RECSTRESS_SOURCE"
      - run: recstress run scenario.toml --out run
      - run: cat run/report.md >> "$GITHUB_STEP_SUMMARY"
        if: always()
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: recstress
          path: run
