# The product with other compilers, processors and machines. The builds treat warnings as errors, as always.
# For the kernels alone, `make kernel-test` is much quicker.
ARM_ROOT := $(abspath .cache/aarch64)
ARM_LIBRARIES := $(ARM_ROOT)/usr/lib/aarch64-linux-gnu
ARM_PATH := $(ARM_LIBRARIES):$(ARM_LIBRARIES)/openblas-pthread:$(ARM_ROOT)/lib/aarch64-linux-gnu
ARM_PACKAGES = $(filter %-dev,$(file <config/setup/packages.txt)) libcmocka-dev
ARM_MAKE = PKG_CONFIG_SYSROOT_DIR=$(ARM_ROOT) \
	PKG_CONFIG_LIBDIR=$(ARM_LIBRARIES)/pkgconfig:$(ARM_LIBRARIES)/openblas-pthread/pkgconfig \
	$(MAKE) BUILD=build/aarch64 CC='aarch64-linux-gnu-gcc --sysroot=$(ARM_ROOT)' CFLAGS=-O2 \
	LDFLAGS=-Wl,-rpath-link,$(ARM_PATH) EMULATOR='qemu-aarch64 -L $(ARM_ROOT) -E LD_LIBRARY_PATH=$(ARM_PATH)'

.PHONY: portability-setup portability-test clang-test aarch64-setup aarch64-test readme-test
portability-setup:
	@$(INSTALL_PACKAGES) tests/packages.txt tests/portability/packages.txt

# One after another, since each runs apt.
portability-test:
	@$(MAKE) clang-test
	@$(MAKE) aarch64-test
	+@$(ARM_MAKE) all

clang-test: portability-setup
	@$(MAKE) all unit-test BUILD=build/clang CC=clang

aarch64-setup:
	@$(INSTALL_PACKAGES) tests/portability/aarch64-packages.txt

# Debian's arm64 libraries are unpacked, not installed, so that the machine's own stay as they are.
$(ARM_ROOT)/ready: config/setup/packages.txt | aarch64-setup
	rm -rf $(ARM_ROOT) && mkdir -p $(ARM_ROOT)
	mmdebstrap --quiet --variant=extract --architectures=arm64 --include='$(ARM_PACKAGES)' bookworm $(ARM_ROOT).tar
	tar -x -f $(ARM_ROOT).tar -C $(ARM_ROOT) --exclude=./dev && rm $(ARM_ROOT).tar
	find $(ARM_ROOT) -lname '/*' -printf '$(ARM_ROOT)%l\0%p\0' | xargs -0 -n 2 ln -sfn
	touch $@

aarch64-test: $(ARM_ROOT)/ready
	+@$(ARM_MAKE) unit-test

readme-test: portability-setup
	$(AS_ROOT) tests/portability/follow-readme
