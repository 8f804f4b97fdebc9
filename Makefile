PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: study test test-audit test-learning test-cluster test-paper test-package test-release test-gpu lint docs venv mlflow

study: $(READY)
	$(BIN)/snakemake --cores all

test: $(READY)
	$(BIN)/pytest -m "not audit and not learning and not cluster and not paper and not package and not release" --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test-audit: $(READY)
	$(BIN)/pytest -m audit --numprocesses 2

test-learning: $(READY)
	$(BIN)/pytest -m learning

test-cluster: $(READY)
	$(BIN)/pytest -m cluster

test-paper: $(READY)
	$(BIN)/pytest -m paper

test-package: $(READY)
	$(BIN)/pytest -m package

test-release: $(READY)
	$(BIN)/pytest -m release --numprocesses 2

test-gpu: $(READY)
	PYTHON=$(BIN)/python scripts/gpu.sh

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow # it looks for shfmt on the PATH

docs: $(READY)
	$(BIN)/mkdocs build

mlflow: $(READY)
	MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false $(BIN)/mlflow ui --workers 1 --backend-store-uri sqlite:///mlflow.db

venv: $(READY)

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "denseuq needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --requirement requirements.txt
	$(BIN)/python -m pip install --no-deps --no-build-isolation --editable .
	touch $@
