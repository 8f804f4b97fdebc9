PYTHON ?= python3
# An index with another build of torch than PyPI's, such as that for the CPU. docs/index.md gives its address.
TORCH_INDEX ?=
BIN := .venv/bin
READY := .venv/.ready
DEV_READY := .venv/.ready-dev

.PHONY: study test test-audit test-learning test-cluster test-paper test-package test-release test-gpu full-size lint reference docs venv venv-dev mlflow

study: $(READY)
	$(BIN)/snakemake --cores all

test: $(DEV_READY)
	$(BIN)/pytest -m "not audit and not learning and not cluster and not paper and not package and not release" --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test-audit: $(DEV_READY)
	$(BIN)/pytest -m audit --numprocesses 2

test-learning: $(DEV_READY)
	$(BIN)/pytest -m learning

test-cluster: $(DEV_READY)
	$(BIN)/pytest -m cluster

test-paper: $(DEV_READY)
	$(BIN)/pytest -m paper

test-package: $(DEV_READY)
	$(BIN)/pytest -m package

test-release: $(DEV_READY)
	$(BIN)/pytest -m release --numprocesses 2

test-gpu: $(DEV_READY)
	PYTHON=$(BIN)/python scripts/gpu.sh

full-size: $(DEV_READY)
	$(BIN)/python scripts/full_size.py

lint: $(DEV_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow # it looks for shfmt on the PATH

reference: $(READY)
	$(BIN)/python -m scripts.manual.reference

docs: $(DEV_READY)
	$(BIN)/python -m scripts.manual.reference --check
	$(BIN)/mkdocs build

mlflow: $(READY)
	MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false $(BIN)/mlflow ui --workers 1 --backend-store-uri sqlite:///mlflow.db

venv: $(READY)

venv-dev: $(DEV_READY)

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "denseuq needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(READY): requirements.txt pyproject.toml | $(BIN)/pip
ifneq ($(TORCH_INDEX),)
	$(BIN)/python -m pip install --no-deps --index-url "$(TORCH_INDEX)" --constraint requirements.txt torch
endif
	$(BIN)/python -m pip install --no-compile --requirement requirements.txt
	@# pip would compile on one core. A few files in the packages are for a later Python, so failures are ignored.
	@$(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib || true
	$(BIN)/python -m pip install --no-deps --no-build-isolation --editable .
	@# Else each job compiles it again where Python may write no bytecode. By hash, it also holds in the tests' copies.
	@$(BIN)/python -m compileall -qq -j 0 --invalidation-mode checked-hash src
	touch $@

$(DEV_READY): requirements-dev.txt $(READY)
	$(BIN)/python -m pip install --constraint requirements.txt --requirement requirements-dev.txt
	touch $@
