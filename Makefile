PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test test-slow lint benchmark benchmark-scale benchmark-verdicts paper pins

# Two of the demo's targets are made to fail, so the status of a failed gate is the one to expect.
demo: .venv/installed
	$(BIN)/recstress run demo; test $$? = 1

test: .venv/installed-dev
	$(BIN)/pytest -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow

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
	$(INSTALL) '.[dev,example]'
	touch $@ .venv/installed
