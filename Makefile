# Each target makes its own environment. Set PYTHON to choose the interpreter (3.11 or later).
PYTHON ?= python3
BIN := .venv/bin

.PHONY: example test lint bench
example: .venv/installed
	$(BIN)/linbayes fit examples/penguins.csv --target species --out penguins.lbm
	$(BIN)/linbayes predict penguins.lbm examples/penguins.csv --out penguins-predicted.csv
	@head -n 6 penguins-predicted.csv

test: .venv/installed-test
	$(BIN)/pytest -n auto --dist loadgroup

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	for each in regression generative filters curves files command_line; do \
		$(BIN)/python benchmarks/$$each.py $(BENCH) || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
