PYTHON ?= python3
BIN := .venv/bin

.PHONY: book test lab lint setup

book: setup
	$(BIN)/mcqbook build

test: setup
	$(BIN)/pytest -n 2 --dist loadfile

lab: setup
	$(BIN)/jupyter lab --ServerApp.root_dir=. notebooks/playground.ipynb

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "make needs Python 3.15 or later: try make PYTHON=python3.15, or see book/manual/install.md")'
	[ "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || rm -rf .venv
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
