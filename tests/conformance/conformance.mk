# ONNX's backend tests, and the list of operators. CONFORMANCE_FLAGS='resize --verbose' narrows a run.
.PHONY: conformance operators-page operators-page-check
conformance: test-setup
	@$(MAKE) all operators-page-check
	@TEST_BINARY=$(ONNXD) $(PYTHON) tests/conformance $(CONFORMANCE_FLAGS)

$(BUILD)/operators_page: $(BUILD)/obj/tests/conformance/operators_page.o $(BUILD)/obj/engine/ir/generated/tables.o
	@$(LINK) -o $@ $^

operators-page: $(BUILD)/operators_page
	$< >docs/operators.md

operators-page-check: $(BUILD)/operators_page
	@$< | diff docs/operators.md - || { echo "docs/operators.md is out of date: run make operators-page"; exit 1; }
