PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
FAIRSEQ_PYTHON ?= build/fairseq/bin/python
TREE := build/tree/echolake

.PHONY: setup demo test test-slow test-kills test-fairseq lint bench error-rates

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/echolake demo .

test: setup
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

test-slow: setup
	$(BIN)/python -m pytest -m slow

test-kills: setup
	$(BIN)/python -m pytest -m slow -k killed_at_a_random_moment

test-fairseq: setup $(FAIRSEQ_PYTHON)
	FAIRSEQ_PYTHON="$(abspath $(FAIRSEQ_PYTHON))" $(BIN)/python -m pytest -m fairseq

build/fairseq/bin/python:
	micromamba create --yes --prefix "$(CURDIR)/build/fairseq" -c conda-forge python=3.10 fairseq sentencepiece 'pytorch=*=cpu*'

bench: setup
	$(BIN)/python -m benchmarks

error-rates: setup
	$(BIN)/python -m benchmarks.error_rates $(if $(wildcard ../shared/data),--data ../shared/data)

# mypy and import-linter cannot follow the folders' mapping in pyproject.toml, so they get a tree of links.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf $(TREE) && mkdir -p $(TREE)
	for path in src/echolake/* flows tasks schemas; do ln -s "$(CURDIR)/$$path" $(TREE)/; done
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../mypy --package echolake
	cd build/tree && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache
