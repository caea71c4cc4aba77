$(BUILD)/obj/server/console/page.o: $(addprefix server/console/page.,html css js)
$(BUILD)/obj/server/console/openapi.o: server/console/openapi.json

# Apart from `make test`, as Ubuntu has no chromium package. There, set CHROMIUM to any Chrome or Chromium.
.PHONY: console-test
console-test: test-setup
	@$(if $(CHROMIUM),true,$(INSTALL_PACKAGES) tests/console/packages.txt)
	@$(MAKE) all
	@$(PYTEST) tests/console -m browser
