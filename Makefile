PYTHON ?= python3
BIN := .venv/bin
SOURCE := __init__.py api cli core dags models pipeline preview results sources tiling
# Files go to the processes in the order that tests/conftest.py gives them.
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
ENVIRONMENT := plain-environment
ifeq ($(shell uname -sm)$(shell nvidia-smi --list-gpus 2>/dev/null | grep GPU.0),Linux x86_64)
ENVIRONMENT := $(if $(CONDA),conda,pip)-cpu-environment
endif

.PHONY: demo docs check test quick-test test-programs test-lowest lint install
.PHONY: plain-environment conda-cpu-environment pip-cpu-environment

demo: .venv/product
	$(BIN)/mapmend demo

# The manual, into site/. A dead link fails. The API reference must see the source as `mapmend`.
docs: install
	mkdir -p .docs/mapmend && ln -sfn $(SOURCE:%=../../%) .docs/mapmend
	$(BIN)/mkdocs build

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
	test -e $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@ .venv/product

# Without the tools of the tests.
.venv/product: pyproject.toml
	test -e $(BIN)/python || $(MAKE) --no-print-directory $(ENVIRONMENT)
	$(BIN)/pip install --editable .
	touch $@

# On x86-64 Linux, PyPI's PyTorch brings 5 GB of CUDA, which only an NVIDIA GPU needs.
plain-environment:
	$(PYTHON) -m venv .venv

conda-cpu-environment:
	$(CONDA) create --yes --quiet --prefix "$(CURDIR)/.venv" --override-channels --channel conda-forge \
		'python>=3.11,<3.14' pip pytorch-cpu torchvision

pip-cpu-environment: plain-environment
	$(BIN)/pip install --retries 0 --index-url https://download.pytorch.org/whl/cpu torch torchvision \
		|| echo "PyTorch's CPU build is out of reach, so PyPI's is taken."
