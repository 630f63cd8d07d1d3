PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.ready
PACKED := build/environment
HADOOP := build/hadoop
# Iceberg has a runtime for no later Spark. It gets a newer Hadoop client, which runs on Java 25.
OLDEST_SPARK := 4.1.4
# One Spark session leaves half of two cores idle.
IN_TWO := --numprocesses 2 --dist loadgroup --no-loadscope-reorder
SHUFFLED := tests/algorithms/test_contract.py tests/serving tests/evaluation/test_metrics.py \
	tests/jobs/test_comparison.py -k "not shuffl and not degenerate"

.PHONY: run test test-slow test-shuffled test-cluster test-hadoop dist lint bench accuracy java weed

run: $(READY) java
	$(BIN)/python -m recsys_spark.sample out/sample
	$(BIN)/recsys-spark run --config conf/sample.toml

test: $(READY) java
	$(BIN)/pytest $(IN_TWO) --ignore tests/cluster -m "not slow" $(TESTS)

test-slow: $(READY) java
	$(BIN)/pytest --ignore tests/cluster -m slow

test-shuffled: $(READY) java
	RECSYS_SHUFFLED=1 $(BIN)/pytest $(IN_TWO) $(SHUFFLED)

test-cluster: dist java
	$(BIN)/pytest tests/cluster

test-hadoop: java weed $(HADOOP)/.ready dist
	$(BIN)/pytest $(or $(TESTS),tests/hadoop)

$(HADOOP)/.ready: tests/hadoop/pom.xml tests/hadoop/PlainFileSystem.java Makefile | $(READY)
	@command -v mvn >/dev/null || { echo "Maven is needed. Install it with one of:"; \
		echo "  sudo apt install maven"; echo "  brew install maven"; exit 2; }
	rm -rf $(HADOOP)
	mvn --batch-mode --quiet --file $< validate
	javac -nowarn -cp "$$($(BIN)/find_spark_home.py)/jars/*" -d $(HADOOP)/plain tests/hadoop/PlainFileSystem.java
	jar --create --file $(HADOOP)/plain/plain.jar -C $(HADOOP)/plain PlainFileSystem.class
	$(BIN)/pip install --quiet --no-warn-conflicts --target $(HADOOP)/oldest pyspark==$(OLDEST_SPARK)
	rm $(HADOOP)/oldest/pyspark/jars/hadoop-client-*
	cp "$$($(BIN)/find_spark_home.py)"/jars/hadoop-client-* $(HADOOP)/oldest/pyspark/jars
	touch $@

weed:
	@command -v weed >/dev/null || { echo "SeaweedFS's weed is needed on PATH. Get it with one of:"; \
		echo "  micromamba create -y -p ~/seaweedfs -c conda-forge seaweedfs=4.18, and add its bin to PATH"; \
		echo "  brew install seaweedfs"; exit 2; }

# The packed libraries have the versions that .venv has. The cluster brings its own pyspark.
dist: $(READY)
	rm -rf dist build/lib $(PACKED)
	$(BIN)/python -m build --quiet --wheel --no-isolation
	$(BIN)/python -m venv --without-pip $(PACKED)
	$(BIN)/pip freeze --exclude-editable > build/versions.txt
	$(BIN)/python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
		print(*project["dependencies"], sep="\n")' | grep -v ^pyspark > build/requirements.txt
	$(BIN)/pip --python $(PACKED) install --quiet -r build/requirements.txt -c build/versions.txt
	$(BIN)/pip --python $(PACKED) install --quiet --no-deps dist/*.whl
	$(BIN)/venv-pack --quiet --prefix $(PACKED) --compress-level 1 --output dist/environment.tar.gz \
		--exclude '*/pandas/tests/*' --exclude '*/scipy/*/tests/*' $(NODE_PYTHON:%=--python-prefix %)
	chmod 644 dist/environment.tar.gz

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) java
	$(BIN)/python -m benchmarks.run $(CASES)

accuracy: $(READY) java
	$(BIN)/python -m benchmarks.accuracy $(CASES)

$(READY): pyproject.toml .python-version
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || \
		{ echo "Python 3.14 is needed. Install it, or name it: make PYTHON=/path/to/python ..."; exit 2; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" --version 2>/dev/null | \
		awk 'NR == 1 { version = int($$2) } END { exit version < 25 }' || { \
		echo "Java 25 is needed, on PATH or under JAVA_HOME. Install it with one of:"; \
		echo "  sudo apt install openjdk-25-jre-headless"; \
		echo "  brew install --cask temurin@25"; exit 2; }
