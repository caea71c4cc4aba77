# Mixed traffic against one daemon, with every answer checked. It also runs with SANITIZE=thread or address.
SOAK_SECONDS ?= 1200

.PHONY: soak soak-streams
soak: zoo-light
	@$(MAKE) all
	@TEST_BINARY=$(ONNXD) $(PYTHON_MODULE) soak --seconds $(SOAK_SECONDS) $(SOAK_FLAGS)

soak-streams: test-setup
	@$(MAKE) all
	@TEST_BINARY=$(ONNXD) $(PYTHON_MODULE) soak.streams --seconds $(SOAK_SECONDS) $(SOAK_FLAGS)
