# Each target sets up what it needs, inside this folder. ARGS goes to cdk or pytest.
PYTHON ?= python3
# Most tests that run etcd spend their time waiting, so this may exceed the number of cores.
WORKERS ?= 3

BIN := .venv/bin
PACKAGES := .venv/.installed
TOOLS := $(patsubst tests/tools/%.sh,.tools/%.installed,$(wildcard tests/tools/*.sh))

export PATH := $(CURDIR)/$(BIN):$(PATH)
export AWS_EC2_METADATA_DISABLED := true
export CDK_DISABLE_CLI_TELEMETRY := true

.PHONY: synth install tools lint test drills bench snapshots pins stubs

synth: install
	$(BIN)/cdk synth --no-notices $(ARGS)

install: $(PACKAGES) $(BIN)/cdk

tools: $(TOOLS)

lint: $(PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: install tools
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup $(ARGS)

# The drills on kubelets run last and alone, because their nodes need two cores to themselves.
drills: install tools
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup -m drill $(or $(ARGS),--ignore tests/kubernetes)
	$(if $(ARGS),,$(BIN)/pytest -m drill tests/kubernetes)

bench: install tools
	$(BIN)/pytest -m bench -s $(ARGS)

snapshots: $(PACKAGES)
	UPDATE_SNAPSHOTS=1 $(BIN)/pytest tests/templates/test_snapshots.py tests/templates/test_settings_page.py

pins: $(PACKAGES)
	$(BIN)/uv pip compile --quiet --system-certs --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command 'make pins' --constraints etcd_agent/runtime/requirements.txt \
		--output-file requirements.txt pyproject.toml $(ARGS)

stubs: $(PACKAGES)
	$(BIN)/python -m grpc_tools.protoc -I. --python_out=. --grpc_python_out=. \
		--mypy_out=quiet:. --mypy_grpc_out=quiet,only_sync:. etcd_agent/runtime/etcd/api/rpc.proto

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(PACKAGES): requirements.txt pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps -e .
	touch $@

# Linked into the virtual environment, so that activating it also gives `cdk`.
$(BIN)/cdk: package-lock.json | $(BIN)/python
	npm ci --no-audit --no-fund
	ln -sf ../../node_modules/.bin/cdk $@
	touch $@

.tools/%.installed: tests/tools/%.sh
	@mkdir -p .tools/bin
	@if bash $< "$(CURDIR)/.tools"; then touch $@; \
	else echo "$< failed: the tests that need its programs cannot run"; test -z "$$CI"; fi
