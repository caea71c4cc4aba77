# The program through which the tests here reach templates, grammars and sampling.
$(BUILD)/generate_driver: $(BUILD)/obj/tests/generate/driver.o $(ENGINE_OBJECTS)
	@$(LINK) -o $@ $^ $(ENGINE_LIBS)

.PHONY: generate-driver
generate-driver: $(BUILD)/generate_driver
