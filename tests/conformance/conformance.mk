# ONNX's backend tests. CONFORMANCE_FLAGS='resize --verbose' narrows a run.
.PHONY: conformance
conformance: test-setup
	@$(MAKE) all
	@TEST_BINARY=$(ONNXD) $(PYTHON) tests/conformance $(CONFORMANCE_FLAGS)
