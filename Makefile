# Each target installs what it needs inside this folder. ARGS is passed to cdk, pytest or `uv pip compile`.
PYTHON ?= python3
# The numbers of pytest workers suit two cores. They exceed two because tests that run etcd mostly wait.
WORKERS ?= 4
DRILL_WORKERS ?= 5
# The pytest markers that `make drills` selects. With "drill or soak", the soak runs alongside the drills.
DRILLS ?= drill

BIN := .venv/bin
APP := .venv/.app-installed
DEMO := .venv/.demo-installed
PACKAGES := .venv/.installed
TOOLS := $(patsubst tests/tools/%.sh,.tools/%.installed,$(wildcard tests/tools/*.sh))
DRILL_TOOLS := $(patsubst tests/tools/%.sh,.tools/%.installed,$(wildcard tests/tools/drills/*.sh))
# uv does not read pip's configuration, so pass it pip's index URL if one is configured.
UV_INSTALL = index=$${PIP_INDEX_URL:-$$($(BIN)/pip config get global.index-url 2>/dev/null)}; \
	env $${index:+"UV_DEFAULT_INDEX=$$index"} $(BIN)/uv pip install --quiet --system-certs --python .venv

PARALLEL := $(BIN)/pytest --dist loadgroup
SERVER_TESTS := tests/etcd tests/kubernetes
KUBELET_DRILLS := tests/kubernetes/contiv/test_drills.py

export PATH := $(CURDIR)/$(BIN):$(PATH)
export AWS_EC2_METADATA_DISABLED := true
export CDK_DISABLE_CLI_TELEMETRY := true
# If this variable were set, Python would cache no bytecode, and every worker would compile every test again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: synth install tools drill-tools lint test drills server-drills other-drills
.PHONY: demo demo-install upgrade soak bench recipes snapshots pins stubs

synth:
	@$(MAKE) --no-print-directory --silent --jobs=2 $(APP) $(BIN)/cdk
	$(BIN)/cdk synth --no-notices $(ARGS)

# This target has no prerequisites. The demo runs `make demo-install` itself, so that it can clean up even if
# the installation is interrupted.
demo:
	@$(PYTHON) -m tests.demo

demo-install: $(DEMO) $(if $(ETCD_BIN),,.tools/etcd.installed)

install: $(PACKAGES) $(BIN)/cdk

tools: $(TOOLS)

drill-tools: $(DRILL_TOOLS)

lint: $(PACKAGES)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: install tools
	$(PARALLEL) -n $(WORKERS) $(ARGS)

drills: install tools drill-tools
ifdef ARGS
	$(PARALLEL) -n $(DRILL_WORKERS) -m '$(DRILLS)' $(ARGS)
else
	@$(MAKE) --no-print-directory --jobs=2 server-drills other-drills
endif

# The drills on real kubelets run last and one at a time, because their nodes sometimes need both cores.
server-drills: install tools drill-tools
	$(PARALLEL) -n $(DRILL_WORKERS) -m '$(DRILLS)' $(SERVER_TESTS) --ignore $(KUBELET_DRILLS)
	$(BIN)/pytest -m drill $(KUBELET_DRILLS)

# These drills are CPU-bound. At a low priority, they use the CPU while the server drills wait, and never
# starve a server.
other-drills: install tools
	nice $(PARALLEL) -n 2 -m drill $(addprefix --ignore ,$(SERVER_TESTS))

upgrade: install tools
	$(BIN)/pytest -m upgrade tests/etcd $(ARGS)

soak: install tools
	$(BIN)/pytest -m soak -s tests/etcd $(ARGS)

bench: install tools drill-tools
	$(BIN)/pytest -m bench -s $(ARGS)

# CI=1 makes a test fail instead of skipping when it lacks a program or root.
recipes: install tools .tools/recipes.installed
	CI=1 $(BIN)/pytest -m recipes -s tests/etcd/test_recipes.py $(ARGS)

snapshots: $(PACKAGES)
	UPDATE_SNAPSHOTS=1 $(BIN)/pytest tests/templates/test_snapshots.py tests/templates/test_settings_page.py

pins: $(PACKAGES)
	$(BIN)/uv pip compile --quiet --system-certs --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command 'make pins' --constraints etcd_agent/runtime/requirements.txt \
		--output-file requirements.txt pyproject.toml $(ARGS)

stubs: $(PACKAGES)
	$(BIN)/python -m grpc_tools.protoc -I. --python_out=. --grpc_python_out=. \
		--mypy_out=quiet:. --mypy_grpc_out=quiet,only_sync:. etcd_agent/runtime/etcd/api/rpc.proto

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.txt uv

# Installs only the packages that the app needs, at their pinned versions.
$(APP): requirements.txt pyproject.toml | $(BIN)/uv
	$(UV_INSTALL) --constraints requirements.txt --editable .
	touch $@

# The demo also needs the AWS emulator, and pytest, which its test bed imports.
$(DEMO): $(APP)
	$(UV_INSTALL) --constraints requirements.txt ministack pytest
	touch $@

# Installs the development packages, and compiles all packages to bytecode because the tests start many
# processes. uv's --compile-bytecode would compile only the packages that this step adds.
$(PACKAGES): $(DEMO)
	$(UV_INSTALL) --requirements requirements.txt
	$(BIN)/python -m compileall -q -j0 .venv/lib
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

# Links the CDK CLI into the virtual environment, so that activating the environment puts `cdk` on the PATH.
$(BIN)/cdk: node_modules/.package-lock.json | $(BIN)/uv
	ln -sf ../../node_modules/.bin/cdk $@
	touch $@

.tools/drills/go-client.installed: $(wildcard tests/clients/*.go tests/clients/go.*)
.tools/drills/contiv-client.installed: $(wildcard tests/clients/contiv/*)

.tools/recipes.installed: tests/tools/recipes/install.sh tests/clients/recipes/Drill.java \
		$(addprefix examples/recipes/,java/Etcd.java java/pom.xml python/requirements.txt node/package-lock.json)
	bash $< "$(CURDIR)/.tools/recipes"
	touch $@

.tools/%.installed: tests/tools/%.sh
	@mkdir -p .tools/bin $(@D)
	@if bash $< "$(CURDIR)/.tools"; then touch $@; \
	else echo "$< failed: the tests that need its programs cannot run"; test -z "$$CI"; fi
