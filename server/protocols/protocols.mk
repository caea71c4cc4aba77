include server/protocols/reflection/reflection.mk

# The files that sources embed (common/embed.h).
$(foreach folder,$(wildcard server/protocols/*/),$(eval \
	$(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(folder)*.c)): $(wildcard $(addprefix $(folder)*.,json html css) $(folder)*/*.js)))

# Apart from `make test`, as Ubuntu has no chromium package. There, set CHROMIUM to any Chrome or Chromium.
.PHONY: console-test
console-test: test-setup
	@$(if $(CHROMIUM),true,$(INSTALL_PACKAGES) tests/console/packages.txt)
	@$(MAKE) all
	@$(PYTEST) tests/console -m browser
