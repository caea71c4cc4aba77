# A copy of the daemon in which a test can fail any allocation. Each WRAP in the source names a function to replace.
FAILING_WRAPS = $(shell sed -n 's/^WRAP.[^,]*, \([a-z_]*\),.*/-Wl,--wrap=\1/p' tests/allocation/failing_allocator.c)

$(ONNXD)-failing: $(BUILD)/obj/tests/allocation/failing_allocator.o $(SERVER_OBJECTS) $(ENGINE_OBJECTS)
	@$(LINK) $(FAILING_WRAPS) -o $@ $^ $(LIBS)

.PHONY: failing-daemon allocation-test
failing-daemon: $(ONNXD)-failing

allocation-test: test-setup
	@$(MAKE) failing-daemon
	@$(PYTEST) $(IN_PARALLEL) tests/allocation -m '' -rP
