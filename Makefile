PYTHON ?= python3
BIN := .venv/bin
SOURCE := __init__.py api cli core dags models pipeline preview results sources tiling
# Files go to the processes in the order that tests/conftest.py gives them.
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo check test quick-test test-programs test-lowest lint install

demo: .venv/product
	$(BIN)/mapmend demo

# Lint, types and the quick tests, side by side.
check: install
	$(MAKE) --jobs 2 --output-sync --no-print-directory lint quick-test

# The tests start many processes, and some environments would have each compile the source anew.
test: install
	$(BIN)/python -m compileall -q $(SOURCE)
	$(BIN)/pytest -m 'not programs' $(PARALLEL)

quick-test: install
	$(BIN)/pytest -m 'not slow' --quiet $(PARALLEL)

# The exports in QGIS, JOSM and GDAL's tools, and jobs on Slurm.
# On Debian: python3-qgis, josm, gdal-bin and slurm-wlm.
test-programs: install
	$(BIN)/pytest -m programs

# The tests on the oldest version of each dependency that pyproject.toml allows.
# A newer torchvision, which timm needs, would bring a newer torch.
test-lowest: install
	$(BIN)/pip install uv
	$(BIN)/uv venv --clear --python $(BIN)/python .venv/lowest
	echo 'torchvision>=0.21' | $(BIN)/uv pip compile --quiet --resolution lowest-direct --extra mpi \
		--output-file .venv/lowest/pins.txt pyproject.toml -
	$(BIN)/uv pip install --python .venv/lowest --constraint .venv/lowest/pins.txt --editable '.[dev]'
	.venv/lowest/bin/pytest -m 'not programs' $(PARALLEL)

# The folders import each other as parts of `mapmend`, so mypy must see the checkout by that name.
lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	mkdir -p .lint && ln -sfn .. .lint/mapmend
	cd .lint && ../$(BIN)/mypy --config-file ../pyproject.toml --explicit-package-bases $(SOURCE:%=mapmend/%)

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@ .venv/product

# Without the tools of the tests.
.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	touch $@
