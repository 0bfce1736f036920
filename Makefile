# Each target makes its own environment. Set PYTHON to choose the interpreter (3.11 or later).
PYTHON ?= python3
BIN := .venv/bin

# `make floors` runs these on the lowest versions that pyproject.toml allows. For all: make floors FLOOR_TESTS=tests
FLOOR_TESTS := \
	'tests/test_docs.py::test_examples_run[README.md]' \
	'tests/test_docs.py::test_examples_run[deployment.md]' \
	tests/cli/test_commands.py \
	tests/cli/test_lost_or_leaked.py \
	tests/core/test_pool.py \
	tests/core/test_terminal.py \
	tests/linalg/test_tiles.py \
	tests/core/test_torch.py \
	tests/data/test_columns.py \
	tests/data/test_dask_pairing.py \
	tests/data/test_frames.py \
	tests/data/test_sources.py \
	tests/io \
	tests/solvers \
	tests/models/test_identifiers.py \
	tests/models/test_selectors.py \
	tests/export/test_onnx.py \
	tests/export/test_onnx_routes.py \
	tests/report/test_plot.py
FLOOR_EXTRAS := audio dask onnx plot report
FLOORS := .venv-floors
OLDEST_ONNXRUNTIME = $(shell sed -n 's/.*oldest supported runtime is onnxruntime \([0-9.]*[0-9]\).*/\1/p' docs/deployment.md)
# PyTorch is gigabytes from a registry, so its tests run only if this names a wheel or a requirement.
TORCH ?=

.PHONY: example test floors lint bench
example: .venv/installed
	$(BIN)/linbayes fit examples/penguins.csv --target species --out penguins.lbm
	$(BIN)/linbayes predict penguins.lbm examples/penguins.csv --out penguins-predicted.csv
	@head -n 6 penguins-predicted.csv

test: .venv/installed-test
	$(BIN)/pytest -n auto --dist loadgroup

# Two releases of Numba would keep overwriting one cache.
floors: export NUMBA_CACHE_DIR := $(CURDIR)/$(FLOORS)/numba
floors: $(FLOORS)/installed
	$(if $(TORCH),$(BIN)/uv pip install --quiet --python $(FLOORS) --constraints $(FLOORS)/lowest.txt $(TORCH))
	$(FLOORS)/bin/linbayes fit examples/penguins.csv --target species --out $(FLOORS)/penguins.lbm >/dev/null
	$(FLOORS)/bin/linbayes predict $(FLOORS)/penguins.lbm examples/penguins.csv >/dev/null
	$(FLOORS)/bin/pytest -n auto --dist loadgroup --quiet --disable-warnings $(FLOOR_TESTS)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	for each in regression solvers formulas generative filters curves files command_line; do \
		$(BIN)/python benchmarks/$$each.py $(BENCH) || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv

# With --no-deps each floor is pinned as it is written, so floors that cannot be installed together fail here.
$(FLOORS)/installed: pyproject.toml docs/deployment.md | $(BIN)/uv
	$(if $(OLDEST_ONNXRUNTIME),,$(error docs/deployment.md no longer names the oldest supported runtime))
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip compile --quiet --python $(FLOORS) --resolution lowest-direct --no-deps \
		$(addprefix --extra=,$(FLOOR_EXTRAS)) pyproject.toml --output-file $(FLOORS)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(FLOORS) --constraints $(FLOORS)/lowest.txt \
		--editable ".[test]" onnxruntime==$(OLDEST_ONNXRUNTIME)
	@touch $@
