PYTHON ?= python3
KLAMM_TEST_SEEDS ?= 20
INTEGRATION ?= tests/integration
WITH_KUBERNETES ?= ../shared/tools/with-kubernetes
BIN := .venv/bin
READY := .venv/.installed

.PHONY: run test test-slow test-simulation test-release test-install test-kubernetes test-kubelet test-buildkite test-containers test-web test-docs chaos fuzz lint bench schemas docs transcripts lock clean

run: $(READY) ## Run an example to its end, with no broker
	$(BIN)/klamm run examples/hello.yaml

test: $(READY) ## Run the tests; fetches Kafka and Redis if they are missing
	$(BIN)/pytest --numprocesses 3 --dist loadgroup -m "not slow and not browser" $(ARGS)

test-slow: $(READY) ## Outages, scaling, lost nodes, compaction, and TLS with ACLs
	$(BIN)/pytest --numprocesses 3 --dist loadgroup -m slow $(ARGS)

test-simulation: $(READY) ## The simulations, on more seeds
	KLAMM_TEST_SEEDS=$(KLAMM_TEST_SEEDS) $(BIN)/pytest --numprocesses auto tests/simulation $(ARGS)

test-release: $(READY) ## The release's data and a rolling upgrade; installs it from the git history
	$(BIN)/pytest tests/release/cluster $(ARGS)

test-install: $(READY) ## Install from a wheel and from git, and run `klamm up` on a bare machine
	$(BIN)/pytest tests/install $(ARGS)

test-kubernetes: $(READY) ## The Kubernetes executor and the chart; fetches an API server and Helm
	$(BIN)/pytest tests/kubernetes $(ARGS)

test-kubelet: $(READY) ## Jobs and the chart's pods on a real kubelet; needs WITH_KUBERNETES
	$(BIN)/python -m tests.kubelet.cluster
	$(WITH_KUBERNETES) $(BIN)/pytest tests/kubelet $(ARGS)

test-buildkite: $(READY) ## Builds with Buildkite's own agent, which it compiles; fetches Go if it is missing
	$(BIN)/pytest tests/buildkite $(ARGS)

test-containers: $(READY) ## The quick integration tests in containers, and the Compose file under load
	KLAMM_TEST_SERVERS=containers $(BIN)/pytest --numprocesses 2 --dist loadgroup \
		-m "not slow" $(INTEGRATION) tests/containers tests/compose $(ARGS)

test-web: $(READY) ## The web page in headless Chromium, from PATH or CHROMIUM
	$(BIN)/pytest tests/web $(ARGS)

test-docs: $(READY) ## The commands of the tutorial and the how-to guides
	$(BIN)/pytest tests/docs $(ARGS)

chaos: $(READY) ## Run jobs on three brokers under faults, and check that none is lost or doubled
	$(BIN)/python -m tests.chaos $(ARGS)

fuzz: $(READY) ## Fuzz the parsers, guided by coverage. Atheris is not built for every Python
	$(BIN)/pip install --quiet --disable-pip-version-check atheris==3.0.0
	$(BIN)/python -m tests.fuzz $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) ## Measure Klamm beside its peers; ARGS=--help lists the other benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

schemas: $(READY) ## Regenerate the JSON Schemas and the AsyncAPI document
	$(BIN)/python -m schemas.generate

docs: $(READY) ## Regenerate the reference pages
	$(BIN)/python -m docs.generate

transcripts: $(READY) ## Write the transcripts in tests/transcripts again
	KLAMM_TEST_REWRITE=1 $(BIN)/pytest --quiet tests/transcripts

lock: $(READY) ## Pin the dependencies again after a change to pyproject.toml
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev \
		--custom-compile-command "make lock" pyproject.toml -o requirements.lock

clean:
	rm -rf .venv dist .hypothesis .import_linter_cache .mypy_cache .pytest_cache .ruff_cache

$(READY): pyproject.toml requirements.lock
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Klamm needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements.lock
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --no-build-isolation -e .
	@# Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile it all again.
	$(BIN)/python -m compileall -q schemas services
	touch $@
