# Tools and build output live in CACHE, outside the checkout: the AWS SDK takes minutes to build.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nodetag
export CARGO_TARGET_DIR ?= $(CACHE)/target
export PYTHONDONTWRITEBYTECODE = 1
export TAGGER ?= $(CARGO_TARGET_DIR)/debug/tagger
export NODETAG ?= $(CARGO_TARGET_DIR)/debug/nodetag
# The black-box cases list the function's AWS calls here, for the test of its role.
export CALLS_LOG = $(CACHE)/calls.log
# And here those that the command line made through an assumed role, for the test of the operator's.
export ASSUMED_CALLS_LOG = $(CACHE)/assumed-calls.log

PYTHON ?= python3
TOOLS = $(CACHE)/venv/test/bin

.PHONY: test build lint test-rust test-cases test-manual demo sandbox bench
.NOTPARALLEL:

test: lint test-rust test-cases test-manual demo test-infra test-stack

# Always the whole workspace: another selection means other features, and a second build of the SDK.
build:
	cargo build --workspace --locked

lint: venv-test
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked -- -D warnings
	$(TOOLS)/ruff check --no-cache .
	$(TOOLS)/ruff format --no-cache --check .
	$(TOOLS)/mypy --cache-dir $(CACHE)/mypy

test-rust:
	cargo test --workspace --locked

test-cases: build venv-test
	rm -f $(CALLS_LOG) $(ASSUMED_CALLS_LOG)
	cd tests/conformance && $(TOOLS)/pytest -q -n 4 $(CASES)

# The sandbox assumes roles too, and its calls are not for the test of the operator's role.
WITH_SANDBOX = env -u CALLS_LOG -u ASSUMED_CALLS_LOG PLAIN_TEMPLATE=$(PLAIN_TEMPLATE)

test-manual: build plain-template venv-test
	cd tests/manual && $(WITH_SANDBOX) $(TOOLS)/pytest -q -n 4 --dist worksteal $(CASES)

sandbox: build plain-template venv-test
	@$(WITH_SANDBOX) PYTHONPATH=tests/conformance $(TOOLS)/python tests/manual/sandbox.py

demo: venv-test
	@echo "Building nodetag. The first build compiles the AWS SDK and takes about 9 minutes on two cores."
	@cargo build --workspace --locked
	@$(TOOLS)/python tests/demo/demo.py

bench: package venv-bench
	cargo build --release --locked --package nodetag
	cd tests/conformance && TAGGER=$(RELEASE_TAGGER) NODETAG=$(CARGO_TARGET_DIR)/release/nodetag \
		$(CACHE)/venv/bench/bin/python benchmark.py $(PARTS)

# venv-NAME installs requirements/NAME.txt, and again whenever that file changes.
venv-%:
	@cmp -s requirements/$*.txt $(CACHE)/venv/$*/installed || { \
		echo "Installing requirements/$*.txt into $(CACHE)/venv/$*" && \
		$(PYTHON) -m venv --clear $(CACHE)/venv/$* && \
		$(CACHE)/venv/$*/bin/pip install --quiet --disable-pip-version-check -r requirements/$*.txt && \
		cp requirements/$*.txt $(CACHE)/venv/$*/installed; }

include infra/infra.mk
