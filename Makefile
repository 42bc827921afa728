PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# A file shares its lab, and waits for it half the time. Unsorted, the slow files do not all come last.
IN_PARALLEL := -n 3 --dist loadfile --no-loadscope-reorder

export PATH := $(BIN):$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/.lab/collections

.PHONY: setup demo lab-up lab-down lint test test-deep bench

.venv/.installed: requirements.txt requirements-dev.txt
	$(PYTHON) -m lab.install.system_packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile -r requirements-dev.txt
	@# Most files are the collections', whose bytecode Ansible never reads. Like pip, this skips a file that does not compile.
	$(BIN)/python -m compileall -qq -j0 -x ansible_collections .venv/lib || true
	touch $@

setup: .venv/.installed
	@$(BIN)/python -m lab.install

demo: setup
	$(BIN)/python -m lab demo

lab-up: setup
	$(BIN)/python -m lab up

lab-down:
	$(BIN)/python -m lab down --all

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/ansible-lint

test: setup
	$(BIN)/pytest $(IN_PARALLEL)

test-deep: setup
	@$(BIN)/python -m lab.install.guest_image
	$(BIN)/pytest $(IN_PARALLEL) -m deep

bench: setup
	@missed=0; for file in benchmarks/bench_*.py; do \
	  $(BIN)/python -m benchmarks.$$(basename $$file .py) || missed=1; \
	done; exit $$missed
