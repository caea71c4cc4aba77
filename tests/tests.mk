# The test environment and the suites. PYTEST_FLAGS='-k softmax' narrows a run.
VENV := .cache/venv
PYTHON := $(VENV)/bin/python
PYTHON_MODULE := PYTHONPATH=tests $(PYTHON) -m
PYTEST = TEST_BINARY=$(ONNXD) $(PYTHON) -m pytest -q $(PYTEST_FLAGS)
IN_PARALLEL := -n $(shell nproc) --dist worksteal
export ORT_DISABLE_TELEMETRY := 1

# Installs requirements file $(2) into environment $(1). The copy kept there records that it was done.
pip_install = cmp -s $(2) $(1)/$(subst /,-,$(2)) || { echo "Installing $(2) into $(1)" && \
	$(1)/bin/python -m pip install --quiet $(3) -r $(2) && cp $(2) $(1)/$(subst /,-,$(2)); }

$(BUILD)/packed_runner: $(BUILD)/obj/tests/engine/packed_runner.o $(ENGINE_OBJECTS)
	@$(LINK) -o $@ $^ $(ENGINE_LIBS)

.PHONY: test-setup test-programs test slow-test exhaustive-test concurrency-test packed-runner
packed-runner: $(BUILD)/packed_runner

test-setup:
	@$(INSTALL_PACKAGES) tests/packages.txt
	@test -x $(VENV)/bin/pip || python3 -m venv $(VENV)
	@$(call pip_install,$(VENV),tests/requirements.txt)
	@$(call pip_install,$(VENV),tests/clients/requirements.txt,--no-deps)
	@$(call pip_install,$(VENV),tests/generate/requirements.txt,--no-deps)
	@$(call pip_install,$(VENV),tests/tables/requirements.txt,--no-deps --upgrade --target .cache/mlflow)
	@$(call pip_install,$(VENV),tests/packaging/requirements.txt,--no-deps --upgrade --target .cache/kserve)
	@$(call pip_install,$(VENV),tests/text/requirements.txt,--no-deps --upgrade --target .cache/tokenizers-0)

test-programs: test-setup
	@$(MAKE) all library packed-runner fuzz-programs failing-daemon differential-runner generate-driver media-driver tokenizer-driver zoo-light

test: test-programs
	@$(MAKE) unit-test some-floats
	@$(MAKE) conformance
	@$(PYTEST) $(IN_PARALLEL) tests

# The allocation sweeps take minutes together, and are `make allocation-test`'s.
slow-test: test-programs
	@$(PYTEST) $(IN_PARALLEL) tests --ignore tests/allocation -m 'slow and not heavy and not exhaustive'

# One at a time, since some are timed.
exhaustive-test: test-programs
	@$(PYTEST) tests -m exhaustive

# What is worth running under SANITIZE=thread.
concurrency-test: test-setup
	@$(MAKE) $(BUILD)/unit/test_concurrency
	@$(BUILD)/unit/test_concurrency
	@$(MAKE) all library packed-runner tokenizer-driver zoo-light
	@$(PYTEST) $(IN_PARALLEL) tests -m concurrency
