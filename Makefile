PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run test lint bench accuracy java

run: $(READY) java
	$(BIN)/python -m recsys_spark.sample out/sample
	$(BIN)/recsys-spark run --config conf/sample.toml

test: $(READY) java
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) java
	$(BIN)/python -m benchmarks.run $(CASES)

accuracy: $(READY) java
	$(BIN)/python -m benchmarks.accuracy $(CASES)

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed: make PYTHON=python3.12 ..."; exit 2; }
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>/dev/null || { \
		echo "Spark needs Java 17 or newer. Install it with one of:"; \
		echo "  sudo apt install default-jre-headless"; \
		echo "  brew install openjdk@17"; exit 2; }
