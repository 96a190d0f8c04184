PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check
INSTALL := $(BIN)/python $(PIP) --constraint constraints.txt --editable
TEST_TOOLS := pytest hypothesis trustme
SHORT_SET := -m "not slow" tests/scenario tests/protocols tests/records tests/logs tests/lists tests/cli \
	tests/drive/test_taxonomy.py tests/analyze/test_summary.py

.PHONY: demo compiled test test-slow test-floors test-python lint benchmark benchmark-scale benchmark-verdicts paper pins

# Two of the demo's targets are made to fail, so the status of a failed gate is the one to expect.
demo: .venv/installed
	$(BIN)/recstress run demo; test $$? = 1

test: compiled
	$(BIN)/pytest -m "not slow" --numprocesses 2 --dist loadgroup

test-slow: compiled
	$(BIN)/pytest -m slow

# The tests start hundreds of processes. Where Python is told to write no bytecode, each would compile the source again.
compiled: .venv/installed-dev
	$(BIN)/python -m compileall -q harness targets

# The lowest versions that pyproject.toml allows.
test-floors:
	rm -rf .venv/floors && $(PYTHON) -m venv .venv/floors
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > .venv/floors/floors.txt
	.venv/floors/bin/python $(PIP) --constraint .venv/floors/floors.txt --editable . $(TEST_TOOLS)
	.venv/floors/bin/python -m pytest $(SHORT_SET)

# Another Python, given as PYTHON=, with the newest versions that it can install.
test-python:
	rm -rf .venv/other && $(PYTHON) -m venv .venv/other
	.venv/other/bin/python $(PIP) --editable . $(TEST_TOOLS)
	.venv/other/bin/python -m pytest $(SHORT_SET)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: .venv/installed
	$(BIN)/python -m benchmarks.generators > .venv/result.md
	mv .venv/result.md results/generators.md

benchmark-scale: .venv/installed
	$(BIN)/python -m benchmarks.scale > .venv/result.md
	mv .venv/result.md results/scale.md

benchmark-verdicts: .venv/installed-dev
	$(BIN)/python -m benchmarks.verdicts > .venv/result.md
	mv .venv/result.md results/verdicts.md

paper: .venv/installed
	rm -rf results/runs/paper
	$(BIN)/recstress paper --full --out results/runs/paper
	cp results/runs/paper/report.md results/paper.md

# After upgrading packages in .venv.
pins: .venv/installed-dev
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev,example,grpc]'
	touch $@ .venv/installed
