# Stock clients that are too heavy for `make test`, or whose pins conflict with its own, in an environment of
# their own. Their tests are in tests/clients/heavy.
CLIENTS_VENV := .cache/clients-venv

.PHONY: clients-setup clients-test
clients-setup: test-setup
	@$(INSTALL_PACKAGES) tests/clients/heavy/packages.txt
	@test -x $(CLIENTS_VENV)/bin/pip || python3 -m venv $(CLIENTS_VENV)
	@$(call pip_install,$(CLIENTS_VENV),tests/clients/heavy/requirements.txt)
	@$(call pip_install,$(CLIENTS_VENV),tests/clients/heavy/tensorflow-serving.txt,--no-deps)
	@$(call pip_install,$(CLIENTS_VENV),tests/clients/heavy/perf-analyzer.txt,--no-deps --upgrade --target .cache/perf-analyzer)

clients-test: clients-setup
	@$(MAKE) all
	@TEST_BINARY=$(ONNXD) $(CLIENTS_VENV)/bin/python -m pytest -q $(PYTEST_FLAGS) tests/clients/heavy
