# The program through which pytest reaches engine/media.
$(BUILD)/media_driver: $(BUILD)/obj/tests/media/driver.o $(ENGINE_OBJECTS)
	@$(LINK) -o $@ $^ $(ENGINE_LIBS)

.PHONY: media-driver
media-driver: $(BUILD)/media_driver
