# Packaging, deployment and their tests. The Makefile includes this, and defines CACHE, TOOLS and venv-%.

# x86_64, or arm64 where `rustup target add aarch64-unknown-linux-gnu` has been run.
ARCH ?= x86_64
# Stack parameters for `make deploy`, such as PARAMETERS="ReportOnly=true", and more options for `sam deploy`.
PARAMETERS ?=
SAM_FLAGS ?=
# The cargo profile of `make dist`. `release` builds in less than half the time, and gives larger files.
PROFILE ?= dist
# The folder below nodetag/ in which the plain template looks for the zip, if not the version in Cargo.toml.
CODE_VERSION ?=

DEPLOY_TOOLS ?= $(CACHE)/venv/deploy/bin
RELEASE_TAGGER = $(CARGO_TARGET_DIR)/lambda/tagger/bootstrap
WITH_DEPLOY_TOOLS = PATH="$(DEPLOY_TOOLS):$$PATH" SAM_CLI_TELEMETRY=0
# cargo-lambda copies every profile's binary to one place, so `make dist` names another.
DIST_BINARIES = $(CARGO_TARGET_DIR)/lambda-dist
HOST_OS = $(if $(filter Darwin,$(shell uname -s)),macos,linux)
HOST_CPU = $(shell uname -m)
CLI_TARBALL = dist/nodetag-$(HOST_OS)-$(subst aarch64,arm64,$(HOST_CPU)).tar.gz

# That of provided.al2023, and the oldest on which the Linux command line runs.
LAMBDA_GLIBC = 2.34
CLI_GLIBC = 2.28
# $(call check-glibc,BINARY,VERSION) fails if the binary needs a later one.
check-glibc = needs=$$(LC_ALL=C grep -aoE 'GLIBC_2\.[0-9]+' $(1) | cut -d. -f2 | sort -n | tail -1); \
	[ "$$needs" -le $(patsubst 2.%,%,$(2)) ] || { echo "$(1) needs glibc 2.$$needs, and must run on $(2)." >&2; exit 1; }

CONDA_TOOLS = $(CACHE)/conda
WITH_CONDA_TOOLS = PATH="$(CONDA_TOOLS)/bin:$$PATH"
WITH_TOFU = $(WITH_CONDA_TOOLS) TF_DATA_DIR=$(CACHE)/tofu TF_CLI_CONFIG_FILE=$(CACHE)/tofurc
WITH_MINISTACK = MINISTACK=$(CACHE)/venv/ministack/bin/ministack
# The tests' copy of what `make dist` ships.
PLAIN_TEMPLATE = $(CACHE)/nodetag-template.yaml

.PHONY: release-tagger package deploy dist dist-function dist-cli dist-cli-linux dist-cli-macos dist-templates
.PHONY: test-infra test-template test-terraform test-cdk test-workflows test-dependencies test-advisories test-stack
.PHONY: known-arch plain-template conda-tools tofu-provider

# The command that `sam build` runs, in the same place. That hides cargo's progress, and after this has nothing to compile.
release-tagger: known-arch venv-deploy
	cd functions/tagger && $(WITH_DEPLOY_TOOLS) cargo lambda build --release $(if $(filter arm64,$(ARCH)),--arm64 )--bin tagger
	@$(call check-glibc,$(RELEASE_TAGGER),$(LAMBDA_GLIBC))

package: release-tagger
	mkdir -p dist
	$(PYTHON) -m zipfile --create dist/nodetag-lambda-$(ARCH).zip $(RELEASE_TAGGER)

# The SAM CLI ignores AWS_REGION, which nodetag and the AWS CLI follow.
deploy: release-tagger
	$(WITH_DEPLOY_TOOLS) sam build --parameter-overrides Architecture=$(ARCH)
	$(WITH_DEPLOY_TOOLS) sam deploy $(if $(AWS_REGION),--region $(AWS_REGION) )--parameter-overrides Architecture=$(ARCH) $(PARAMETERS) $(SAM_FLAGS)

# A release's files: the templates, the function for ARCH, and the command line for this machine.
dist: dist-templates dist-function dist-cli

dist-templates: venv-deploy
	mkdir -p dist
	$(DEPLOY_TOOLS)/python infra/plain_template.py dist/nodetag-template.yaml $(if $(CODE_VERSION),--code-version $(CODE_VERSION))
	cp infra/stackset/code-bucket.yaml dist/nodetag-code-bucket.yaml
	cp infra/stackset/reader-role.yaml dist/nodetag-reader-role.yaml
	cp infra/stackset/operator-role.yaml dist/nodetag-operator-role.yaml
	cp infra/stackset/parameters.json dist/nodetag-parameters.json

dist-function: known-arch venv-deploy
	cd functions/tagger && $(WITH_DEPLOY_TOOLS) cargo lambda build --locked --profile $(PROFILE) --$(subst _,-,$(ARCH)) \
		--bin tagger --lambda-dir $(DIST_BINARIES)
	@$(call check-glibc,$(DIST_BINARIES)/tagger/bootstrap,$(LAMBDA_GLIBC))
	mkdir -p dist
	$(PYTHON) -m zipfile --create dist/nodetag-lambda-$(ARCH).zip $(DIST_BINARIES)/tagger/bootstrap

dist-cli: dist-cli-$(HOST_OS)
	mkdir -p dist
	tar -czf $(CLI_TARBALL) LICENSE -C $(DIST_BINARIES)/nodetag nodetag

# cargo-lambda links with zig, which can aim at an older glibc. Its optimizations would assume Lambda's processors.
dist-cli-linux: venv-deploy
	cd crates/cli && $(WITH_DEPLOY_TOOLS) cargo lambda build --locked --profile $(PROFILE) --disable-optimizations \
		--target $(HOST_CPU)-unknown-linux-gnu.$(CLI_GLIBC) --bin nodetag --lambda-dir $(DIST_BINARIES)
	mv $(DIST_BINARIES)/nodetag/bootstrap $(DIST_BINARIES)/nodetag/nodetag
	@$(call check-glibc,$(DIST_BINARIES)/nodetag/nodetag,$(CLI_GLIBC))

dist-cli-macos:
	cargo build --locked --profile $(PROFILE) --package nodetag
	mkdir -p $(DIST_BINARIES)/nodetag
	cp $(CARGO_TARGET_DIR)/$(PROFILE:dev=debug)/nodetag $(DIST_BINARIES)/nodetag/nodetag

known-arch:
	$(if $(filter x86_64 arm64,$(ARCH)),@:,$(error ARCH must be x86_64 or arm64, not $(ARCH)))

test-infra: test-template test-terraform test-cdk test-workflows test-dependencies

plain-template: venv-deploy
	$(DEPLOY_TOOLS)/python infra/plain_template.py $(PLAIN_TEMPLATE)

test-template: test-cases plain-template venv-test venv-deploy venv-ministack npm-tests/template conda-tools
	$(DEPLOY_TOOLS)/cfn-lint template.yaml $(PLAIN_TEMPLATE) infra/stackset/*.yaml --include-checks I --regions ALL_REGIONS
	cd tests/template && $(WITH_MINISTACK) PLAIN_TEMPLATE=$(PLAIN_TEMPLATE) NODE_PATH=$(CACHE)/npm/tests/template/node_modules \
		$(WITH_CONDA_TOOLS) $(TOOLS)/pytest -q

test-terraform: tofu-provider
	$(WITH_TOFU) tofu -chdir=infra/terraform fmt -check -diff
	$(WITH_TOFU) tofu -chdir=infra/terraform validate -compact-warnings

# On a copy, because TypeScript looks for node_modules beside the source.
test-cdk: npm-infra/cdk
	cd $(CACHE)/npm/infra/cdk && rm -rf src test dist && cp -R $(addprefix $(CURDIR)/infra/cdk/,src test tsconfig.json) . && npm test

test-workflows: conda-tools
	$(WITH_CONDA_TOOLS) actionlint .github/workflows/*.yml infra/github/*.yml
	$(WITH_CONDA_TOOLS) shellcheck infra/kubernetes/*.sh

test-dependencies: conda-tools
	$(WITH_CONDA_TOOLS) cargo-deny --locked check bans licenses sources

# Not part of `make test`: it downloads the RustSec database, and its verdict changes without a commit. CI on GitHub runs it.
test-advisories: conda-tools
	$(WITH_CONDA_TOOLS) cargo-deny --locked check advisories

test-stack: build plain-template venv-test venv-deploy venv-ministack tofu-provider
	cd tests/stack && $(WITH_MINISTACK) $(WITH_TOFU) PLAIN_TEMPLATE=$(PLAIN_TEMPLATE) SAM=$(DEPLOY_TOOLS)/sam $(TOOLS)/pytest -q

# npm-DIR installs the packages of DIR/package-lock.json, and again whenever that file changes.
npm-tests/template npm-infra/cdk: npm-%:
	@command -v npm >/dev/null || { echo "This needs Node.js 26 or later, with npm, on PATH." >&2; exit 1; }
	@cmp -s $*/package-lock.json $(CACHE)/npm/$*/installed || { \
		echo "Installing $*/package-lock.json into $(CACHE)/npm/$*" && \
		mkdir -p $(CACHE)/npm/$* && cp $*/package.json $*/package-lock.json $(CACHE)/npm/$* && \
		(cd $(CACHE)/npm/$* && npm ci --ignore-scripts --no-audit --no-fund --loglevel error) && \
		cp $*/package-lock.json $(CACHE)/npm/$*/installed; }

# Installs requirements/conda.txt with any conda client. Without one, the tools on PATH will do.
conda-tools:
	@cmp -s requirements/conda.txt $(CONDA_TOOLS)/installed || \
	if client=$$(command -v micromamba || command -v mamba || command -v conda); then \
		echo "Installing requirements/conda.txt into $(CONDA_TOOLS)" && rm -rf $(CONDA_TOOLS) && \
		MAMBA_ROOT_PREFIX=$(CACHE)/mamba "$$client" create --quiet --yes --prefix $(CONDA_TOOLS) \
			--override-channels --channel conda-forge --file requirements/conda.txt && \
		cp requirements/conda.txt $(CONDA_TOOLS)/installed; \
	else \
		for tool in actionlint cargo-deny kubectl shellcheck tofu; do command -v $$tool >/dev/null || missing="$$missing $$tool"; done; \
		[ -z "$$missing" ] || { \
			echo "Not on PATH:$$missing. Install them (requirements/conda.txt has the versions)," >&2; \
			echo "or install micromamba, which needs no root, and this will fetch them." >&2; exit 1; }; \
	fi

# Points OpenTofu at conda-forge's AWS provider, or else has it download one.
tofu-provider: conda-tools
	@mkdir -p $(CACHE); provider=$$(find $(CONDA_TOOLS)/plugins -type f -name 'terraform-provider-aws*' 2>/dev/null); \
	if [ -n "$$provider" ]; then \
		printf 'provider_installation {\n  dev_overrides {\n    "hashicorp/aws" = "%s"\n  }\n}\n' "$$(dirname "$$provider")" > $(CACHE)/tofurc; \
	else \
		: > $(CACHE)/tofurc && $(WITH_TOFU) tofu -chdir=infra/terraform init -backend=false -input=false; \
	fi
