# What the schema generator makes. docs/adding-an-operator.md describes each target.
GENERATE := $(PYTHON) engine/schema/generate.py
SMALL := $(BUILD)/small
SELECTION = $(foreach pattern,$(INCLUDE),--include '$(pattern)') \
	$(foreach pattern,$(EXCLUDE),--exclude '$(pattern)') $(addprefix --model ,$(MODELS))

.PHONY: schemas schema-exports small
schemas: test-setup
	$(GENERATE)

schema-exports: test-setup
	$(GENERATE) --metadata build/onnx-metadata.json --op-defs build/onnx-op-defs.pb

small: $(SMALL)/onnxd

$(SMALL)/op_families.h: FORCE | test-setup
	@$(GENERATE) --families $@ $(SELECTION)

$(SMALL)/registry.o: engine/op/registry.c $(SMALL)/op_families.h $(BUILD)/obj/engine/op/registry.o
	@$(COMPILE) -iquote $(SMALL) -c -o $@ $<

# Only the registry refers to the families, so the linker takes from an archive just those that it lists.
$(SMALL)/onnxd: $(SMALL)/registry.o $(SERVER_OBJECTS) $(ENGINE_OBJECTS)
	@echo "LINK $@"
	@rm -f $(SMALL)/engine.a
	@$(AR) qcsT $(SMALL)/engine.a $(filter-out %/engine/op/registry.o,$(ENGINE_OBJECTS))
	@$(LINK) -Wl,--gc-sections -o $@ $< $(SERVER_OBJECTS) $(SMALL)/engine.a $(LIBS)
