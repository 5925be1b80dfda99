PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: setup demo test lint

setup: .venv/installed
	$(BIN)/morcnn doctor --build

.venv/installed: .python-version pyproject.toml requirements.txt setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[dev]"
	@# mmcv brings the OpenCV that needs libGL. Both builds share a folder, and the last one stays.
	$(BIN)/pip install --force-reinstall --no-deps $$($(BIN)/pip freeze | grep ^opencv-python-headless=)
	touch $@

demo: setup
	$(BIN)/morcnn demo

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: setup lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile
