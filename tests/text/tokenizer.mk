$(BUILD)/tokenizer_driver: $(BUILD)/obj/tests/text/tokenizer_driver.o $(ENGINE_OBJECTS)
	@$(LINK) -o $@ $^ $(ENGINE_LIBS)

.PHONY: tokenizer-driver unicode-tables bench-tokenizers
tokenizer-driver: $(BUILD)/tokenizer_driver

# After the pinned `tokenizers` changes.
unicode-tables: test-setup
	$(PYTHON) engine/text/tokenizer/generate_unicode.py

bench-tokenizers: test-setup
	@$(MAKE) tokenizer-driver
	@TEST_BINARY=$(ONNXD) $(PYTHON_MODULE) bench.tokenizing
