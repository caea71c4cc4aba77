# `make deb` and `make wheel`, on Debian or Ubuntu. Only the wheel needs Python.
MAINTAINER ?= onnxd maintainers <maintainers@users.noreply.onnxd.example>
SUMMARY := server for ONNX models on CPUs
export MAINTAINER SUMMARY
STAGE := $(BUILD)/stage
WHEEL_PYTHON ?= python3
WHEEL_FOLDER ?= $(BUILD)

# $(call stage_manual,PREFIX,ZSH_FOLDER): the man page and the completions, where man and the shells look for them.
stage_manual = for place in man:man/man1/onnxd.1 bash:bash-completion/completions/onnxd \
	zsh:zsh/$(2)/_onnxd fish:fish/vendor_completions.d/onnxd.fish; do \
	file=$(1)/share/$${place\#*:} && mkdir -p $${file%/*} && \
	awk -v program=$(ONNXD) -v form=$${place%%:*} -f config/packaging/manual.awk >$$file || exit; done

.PHONY: deb wheel package-test
deb: $(ONNXD)
	@$(INSTALL_PACKAGES) config/packaging/packages.txt
	@rm -rf $(STAGE)/deb
	@$(MAKE) --silent install-program DESTDIR=$(STAGE)/deb PREFIX=/usr
	@$(call stage_manual,$(STAGE)/deb/usr,vendor-completions)
	@config/packaging/build-deb $(STAGE)/deb $(VERSION) $(BUILD)

# pip puts the program itself in PREFIX/bin, and its libraries in PREFIX/lib/onnxd. An RPATH, unlike a RUNPATH,
# holds for the libraries' own needs too, and wins over an LD_LIBRARY_PATH that leads to another OpenBLAS.
wheel: $(ONNXD)
	@rm -rf $(STAGE)/wheel && mkdir -p $(STAGE)/wheel/bin
	@$(LINK) -s -Wl,--disable-new-dtags,-rpath,'$$ORIGIN/../lib/onnxd' -o $(STAGE)/wheel/bin/onnxd \
		$(SERVER_OBJECTS) $(ENGINE_OBJECTS) $(LIBS)
	@$(call stage_manual,$(STAGE)/wheel,site-functions)
	@$(WHEEL_PYTHON) -B config/packaging/wheel_backend.py $(STAGE)/wheel $(VERSION) $(WHEEL_FOLDER)

CLEAN_ROOT := .cache/clean-root.tar
$(CLEAN_ROOT): | test-setup
	@$(INSTALL_PACKAGES) tests/packaging/packages.txt
	$(AS_ROOT) sh -ec 'root=$$(mktemp -d /var/tmp/onnxd-root.XXXXXX); trap "rm -rf --one-file-system $$root" EXIT; \
		debootstrap --variant=minbase bookworm $$root >/dev/null; tar -c -C $$root --exclude="./dev/*" -f $@ .'

package-test: test-setup $(CLEAN_ROOT)
	@$(INSTALL_PACKAGES) tests/packaging/packages.txt config/packaging/packages.txt
	@$(MAKE) deb wheel
	$(AS_ROOT) $(PYTHON) -B -m pytest -q $(PYTEST_FLAGS) tests/packaging -m package
