# Running and installing. Targets that install packages build in a second make, which sees the new libraries.
PREFIX ?= /usr/local
INSTALL_PACKAGES := config/setup/install-packages config/setup/packages.txt
ONNXD_PORT ?= 8501

# Before anything is compiled: says what is missing, where a tool's own message would not.
.PHONY: engine-needs server-needs
$(ENGINE_OBJECTS) $(GENERATED_HEADERS) $(PROTO_HEADERS:.h=.c): | engine-needs
$(SERVER_OBJECTS): | server-needs
engine-needs:
	@config/setup/check-needs "$(CC)" $(PACKAGES)
server-needs: | engine-needs
	@config/setup/check-needs "$(CC)" $(SERVER_PACKAGES)

.PHONY: run install install-program uninstall
run:
	@$(INSTALL_PACKAGES)
	@$(MAKE) all
	@printf "\nIn another terminal, ask which digit this 8x8 picture shows:\n\n"
	@printf "curl http://127.0.0.1:$(ONNXD_PORT)/v1/models/digits:predict -d '%s'\n\n" "$$(cat config/demo/seven.json)"
	@exec $(ONNXD) serve --models config/demo --port $(ONNXD_PORT)

SHARE = $(DESTDIR)$(PREFIX)/share/onnxd
UNIT = $(DESTDIR)$(PREFIX)/lib/systemd/system/onnxd.service

install: install-program
install-program: $(ONNXD)
	install -D -m 755 $(ONNXD) "$(DESTDIR)$(PREFIX)/bin/onnxd"
	install -D -m 644 -t "$(SHARE)" $(call find_files,server,predict.proto)
	install -D -m 644 -t "$(SHARE)/demo" config/demo/seven.json
	install -D -m 644 -t "$(SHARE)/demo/digits/1" config/demo/digits/1/model.onnx
	install -D -m 644 config/onnxd.service "$(UNIT)"
	sed -i 's|/usr/local/|$(PREFIX)/|' "$(UNIT)"

uninstall:
	rm -rf "$(DESTDIR)$(PREFIX)/bin/onnxd" "$(SHARE)" "$(UNIT)"

include config/packaging/packaging.mk
