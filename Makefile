BIN := .venv/bin

.PHONY: install demo test lint bench

install:
	@.ci/install

demo: install
	$(BIN)/fanline demo

test:
	@.ci/install test
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks
