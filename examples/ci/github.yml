# Copy to .github/workflows/, and release.toml to the root.
# Set the repository variable RECSTRESS_SOURCE to git+URL, the URL of a recstress clone.
name: release gate
on: pull_request
permissions:
  contents: read
jobs:
  recstress:
    runs-on: ubuntu-latest
    env:
      RECSTRESS_SOURCE: ${{ vars.RECSTRESS_SOURCE }}
      # SHOP_KEY: ${{ secrets.SHOP_KEY }}  # a line for each secret that release.toml names as ${SHOP_KEY}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: main
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install "$RECSTRESS_SOURCE"
      - run: recstress run release.toml --out run
      - run: cat run/report.md >> "$GITHUB_STEP_SUMMARY"
        if: always() && hashFiles('run/report.md') != ''
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: recstress
          path: run
