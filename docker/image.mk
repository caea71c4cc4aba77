# The image listens on every address, so its tests get a network of their own with only loopback in it.
AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)

.PHONY: image-test
image-test: test-setup
	@$(INSTALL_PACKAGES) docker/packages.txt
	$(AS_ROOT) docker/build-without-engine
	$(AS_ROOT) unshare --net sh -c 'ip link set lo up && $(PYTHON) -B -m pytest -q tests/packaging -m image'
