# Every target sets up what it needs, given Python 3.11 or later. `make help` lists them.

PYTHON ?= python3
STAGE ?= dev
JOBS ?= 2
SEEDS ?= 0:10000

BIN := .venv/bin
UV := .tools/uv/bin/uv
SAM := .tools/sam/bin/sam
LAMBDA_PYTHON := .tools/python/bin/python
STACK := $(BIN)/python -m scripts.stack --stage $(STAGE)
ACCOUNT := $(BIN)/python -m scripts.account --stage $(STAGE)
PYENV_ROOT ?= $(HOME)/.pyenv
GUEST_SCRIPT := shared/itx/sandbox/guest_script
CONSOLE := shared/itx/console/static

# Each of these files marks an environment as up to date with its lock.
HAS_UV := .tools/uv/.installed
HAS_SAM := .tools/sam/.installed
HAS_BENCH := .tools/bench/python/.installed
HAS_AGENTDOJO := .tools/bench/agentdojo/.installed
HAS_BFCL := .tools/bench/bfcl/.installed
HAS_LAMBDA := .tools/lambda/.installed
HAS_MINISTACK := .tools/ministack/.installed
HAS_RUNTIME := .venv/.runtime-installed
HAS_DEV := .venv/.dev-installed

export SAM_CLI_TELEMETRY := 0
export DENO_NO_UPDATE_CHECK := 1
# Some images set this. The tests start hundreds of Pythons, and each would compile all its imports.
unexport PYTHONDONTWRITEBYTECODE
# The name that SAM and boto3 read.
ifdef AWS_REGION
export AWS_DEFAULT_REGION := $(AWS_REGION)
endif

.PHONY: help setup run test test-aws test-browser test-crash test-faults test-interop test-deployment bench check
.PHONY: test-crash-aws soak eval test-eval format lock validate build deploy account outputs token settings root-key local-env

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

setup: $(HAS_RUNTIME) ## Install itx and its dependencies into .venv, and start nothing

run: $(HAS_RUNTIME) ## Serve on this machine (ARGS="--port 9000")
	@exec $(BIN)/itx serve $(ARGS)

test: $(HAS_DEV) ## Run the tests (ARGS="-k slack")
	$(BIN)/pytest -n $(JOBS) $(ARGS)

test-aws: $(HAS_DEV) ## Repeat the scenarios on DynamoDB, SQS and S3, played by moto
	$(BIN)/pytest -n $(JOBS) -m "aws and not crash" $(ARGS)

test-browser: $(HAS_DEV) ## Test the console in Chromium
	$(BIN)/pytest -m browser $(ARGS)

test-crash: $(HAS_DEV) ## Cut the workers at every point of a turn
	$(BIN)/pytest -n $(JOBS) -m "crash and not long" $(ARGS)

test-crash-aws: $(HAS_DEV) ## Cut them at the points on moto that test-crash leaves out
	$(BIN)/pytest -n $(JOBS) -m long $(ARGS)

test-faults: $(HAS_DEV) ## Play 10,000 seeded schedules of several faults (SEEDS=0:500)
	FAULT_SEEDS=$(SEEDS) $(BIN)/pytest -n $(JOBS) -m crash tests/durability/test_fault_schedules.py $(ARGS)

test-interop: $(HAS_DEV) ## Test against MCP's official TypeScript tools, and a real OpenID provider
	$(BIN)/pytest -m interop $(ARGS)

test-deployment: $(HAS_DEV) $(HAS_LAMBDA) $(HAS_MINISTACK) build ## Test the built functions, a deployment and an install
	$(BIN)/pytest -m deployment $(ARGS)

bench: $(HAS_DEV) $(HAS_BENCH) $(HAS_AGENTDOJO) $(HAS_MINISTACK) ## Measure beside the rivals, and rewrite docs/benchmarks.md (ARGS="sandbox journal")
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(HAS_DEV) ## Ten minutes of mixed load and kills; rewrites its rows in docs/benchmarks.md (ARGS="--minutes 2")
	$(BIN)/python -m benchmarks soak $(ARGS)

eval: $(HAS_DEV) $(HAS_BFCL) ## Play BFCL's tasks as scripts and as plain tool calls (MODEL=openai:ID ARGS="--tasks 50")
	$(BIN)/python -m benchmarks.bfcl $(if $(MODEL),--model "$(MODEL)") $(ARGS)

test-eval: $(HAS_DEV) $(HAS_BFCL) ## Check that harness with BFCL's reference calls, and with wrong ones (ARGS="--tasks 10")
	$(BIN)/python -m benchmarks.bfcl.reference $(ARGS)

check: $(HAS_DEV) ## Check style, types and layers
	$(UV) pip check --quiet --python .venv
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd $(GUEST_SCRIPT) && export PATH="$(CURDIR)/$(BIN):$$PATH" \
		&& deno fmt --check && deno lint && deno check *.ts
	cd $(CONSOLE) && export PATH="$(CURDIR)/$(BIN):$$PATH" && deno fmt --check && deno lint

format: $(HAS_DEV) ## Format the source, and bundle the guest script
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	cd $(GUEST_SCRIPT) && "$(CURDIR)/$(BIN)/deno" fmt
	$(BIN)/python -m scripts.generate_guest
	cd $(CONSOLE) && "$(CURDIR)/$(BIN)/deno" fmt

COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes \
	--custom-compile-command "make lock" $(ARGS)

lock: $(HAS_UV) ## Bring requirements/ in line with pyproject.toml (ARGS=--upgrade)
	$(COMPILE) pyproject.toml -o requirements/runtime.txt
	$(COMPILE) pyproject.toml --group dev -c requirements/runtime.txt -o requirements/dev.txt
	$(COMPILE) --group bench -c requirements/runtime.txt -o requirements/bench.txt
	$(COMPILE) --group agentdojo -o requirements/agentdojo.txt
	$(COMPILE) --group bfcl --no-deps -o requirements/bfcl.txt
	$(COMPILE) --group lambda -o requirements/lambda.txt
	$(COMPILE) --group ministack -o requirements/ministack.txt
	$(COMPILE) --group sam -o requirements/sam.txt
	$(COMPILE) --group uv -o requirements/uv.txt

# AWS

validate: $(HAS_SAM) ## Lint template.yaml
	$(SAM) validate --lint --region us-east-1

build: $(HAS_SAM) $(HAS_RUNTIME) $(LAMBDA_PYTHON) ## Build the Lambda functions into .aws-sam/build (PLUGINS="a.whl")
	PLUGINS="$(PLUGINS)" $(SAM) build --build-in-source

# A parameter that is not given keeps the value that it has in the stack. Of two values for one
# parameter, SAM takes the later.
deploy: account build ## Deploy the stack itx-STAGE (STAGE=dev MODEL=bedrock:ID PARAMETERS="Name=value")
	first=$$($(ACCOUNT) first-parameters) && $(SAM) deploy --stack-name itx-$(STAGE) --resolve-s3 --s3-prefix itx-$(STAGE) \
		--capabilities CAPABILITY_IAM --no-confirm-changeset --no-fail-on-empty-changeset \
		--parameter-overrides Stage=$(STAGE) $$first $(if $(MODEL),Model=$(MODEL)) \
		$(PARAMETERS) $(ARGS) || { $(ACCOUNT) explain-failure; exit 1; }
	@$(STACK) show

account: $(HAS_RUNTIME)
	@$(ACCOUNT) check

outputs: $(HAS_RUNTIME) ## Show the stack's URLs, and what to do next
	@$(STACK) show

token: $(HAS_RUNTIME) ## Print the stack's admin token
	@$(STACK) token

settings: $(HAS_RUNTIME) ## Store a file's settings in the stack's secret (FILE=.env.dev)
	@$(STACK) settings --file "$(or $(FILE),.env.$(STAGE))"

root-key: $(HAS_RUNTIME) ## Show, rotate or retire the stack's root keys (ACTION=rotate)
	@$(STACK) root-key --action $(or $(ACTION),status)

local-env: $(HAS_RUNTIME) ## Write the stack's environment for `sam local invoke`
	@$(STACK) local-env

# `sam build` calls this for each function in the template.
build-%Function: $(HAS_RUNTIME) $(LAMBDA_PYTHON)
	$(BIN)/python -m scripts.build_function $* "$(ARTIFACTS_DIR)" \
		--uv $(UV) --python $(LAMBDA_PYTHON) --plugins $(PLUGINS)

# Environments

$(HAS_UV): requirements/uv.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("itx needs Python 3.11 or later. Name one: make PYTHON=python3.13")'
	$(PYTHON) -m venv --clear .tools/uv
	.tools/uv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps -r $<
	@touch $@

$(HAS_RUNTIME): requirements/runtime.txt pyproject.toml | $(HAS_UV)
	test -x $(BIN)/python || $(UV) venv --quiet --allow-existing --python .tools/uv/bin/python .venv
	$(UV) pip install --quiet --python .venv --require-hashes -r $<
	$(UV) pip install --quiet --python .venv --no-deps --editable .
	@touch $@

$(HAS_DEV): requirements/dev.txt $(HAS_RUNTIME)
	$(UV) pip install --quiet --python .venv --require-hashes -r $<
	@touch $@

$(HAS_SAM): requirements/sam.txt | $(HAS_UV)
	$(UV) venv --quiet --clear --python .tools/uv/bin/python .tools/sam
	$(UV) pip install --quiet --python .tools/sam --require-hashes -r $<
	@touch $@

$(HAS_BENCH): requirements/bench.txt
$(HAS_AGENTDOJO): requirements/agentdojo.txt
$(HAS_BFCL): requirements/bfcl.txt
$(HAS_BENCH) $(HAS_AGENTDOJO) $(HAS_BFCL): | $(HAS_UV)
	$(UV) venv --quiet --clear --python .tools/uv/bin/python $(@D)
	$(UV) pip install --quiet --python $(@D) --require-hashes --no-deps -r $<
	@touch $@

# Lambda's version. uv takes one that is installed, or else downloads it.
$(LAMBDA_PYTHON): | $(HAS_UV)
	PATH="$$PATH$$(printf ':%s' "$(PYENV_ROOT)"/versions/3.13.*/bin)" \
		$(UV) venv --quiet --clear --no-project --python 3.13 .tools/python \
		|| micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/python" -c conda-forge python=3.13 \
		|| { echo "Building for Lambda needs Python 3.13. Install it, then run this again."; exit 1; }

$(HAS_LAMBDA) $(HAS_MINISTACK): .tools/%/.installed: requirements/%.txt | $(LAMBDA_PYTHON)
	$(UV) venv --quiet --clear --python $(LAMBDA_PYTHON) .tools/$*
	$(UV) pip install --quiet --python .tools/$* --require-hashes -r $<
	@touch $@
