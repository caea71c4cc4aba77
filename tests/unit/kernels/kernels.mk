# Each test_*.c here holds kernels to a plain reference, and links nothing of the product but kernels/.
KERNEL_TESTS := $(patsubst tests/%.c,$(BUILD)/%,$(wildcard tests/unit/kernels/test_*.c))
KERNEL_OBJECTS := $(filter $(BUILD)/obj/kernels/%,$(ENGINE_OBJECTS)) \
	$(BUILD)/obj/tests/unit/kernels/harness.o $(BUILD)/obj/tests/unit/numbers.o
KERNEL_LIBS = $(call package_libs,openblas) -lm -ldl
SIMDE_FLAGS := -DSIMD_PORTABLE -include tests/unit/kernels/simde.h -Wno-psabi
portable_flags = $(filter -D%,$(ISA_FLAGS_$(1))) $(SIMDE_FLAGS)
VECTOR_ISAS := $(filter-out generic,$(DOT_ISAS))

# The two second builds, EMULATED=qemu and EMULATED=simde.
ifdef EMULATED
CPPFLAGS += -DEMULATED
PACKAGE_FLAGS :=
KERNEL_OBJECTS := $(filter-out %/gemm/blas.o %/gemm/general.o,$(KERNEL_OBJECTS))
KERNEL_LIBS := -lm
endif
ifeq ($(EMULATED),simde)
$(foreach isa,$(VECTOR_ISAS),$(eval ISA_FLAGS_$(isa) := $(call portable_flags,$(isa))))
endif

$(BUILD)/unit/kernels/kernels.a: $(KERNEL_OBJECTS)
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcsT $@ $^

$(KERNEL_TESTS) $(BUILD)/unit/kernels/list_isas: $(BUILD)/%: $(BUILD)/obj/tests/%.o $(BUILD)/unit/kernels/kernels.a
	@$(LINK) -o $@ $^ $(KERNEL_LIBS)

.PHONY: kernel-test kernel-programs simde-programs arm-programs
kernel-programs: $(KERNEL_TESTS) $(BUILD)/unit/kernels/list_isas
	@:

simde-programs:
	@$(MAKE) kernel-programs EMULATED=simde BUILD=build/simde SANITIZE= CFLAGS=-O1

arm-programs:
	@$(MAKE) kernel-programs EMULATED=qemu BUILD=build/arm SANITIZE= CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar

# The sets that go through SIMDe: by default those that the CPU lacks. An Arm machine tests only its own.
THROUGH_SIMDE ?= $(shell $(BUILD)/unit/kernels/list_isas | sed -n 's/ absent//p')
FOREIGN_ISAS_x86_64 := $(ISAS_aarch64) $(DOT_ISAS_aarch64)

kernel-test:
	@$(INSTALL_PACKAGES) $(if $(FOREIGN_ISAS_$(MACHINE)),tests/unit/kernels/packages.txt)
	@$(MAKE) kernel-programs
	@$(MAKE) --keep-going each-isa

ifeq ($(MAKECMDGOALS),each-isa)
SIMDE_ISAS := $(if $(FOREIGN_ISAS_$(MACHINE)),$(THROUGH_SIMDE))
each-isa: $(addprefix native/,$(filter-out $(SIMDE_ISAS),$(DOT_ISAS))) $(addprefix simde/,$(SIMDE_ISAS))
ifeq ($(MACHINE),x86_64)
each-isa: $(addprefix qemu/,$(FOREIGN_ISAS_x86_64)) $(addprefix simde-has/,$(VECTOR_ISAS))
endif
endif

native/%: FORCE
	@tests/unit/kernels/run $(BUILD) $* "natively"

simde/%: simde-programs
	@tests/unit/kernels/run build/simde $* "through SIMDe"

# Each on a processor that has nothing more, so that an instruction of a later set would trap.
QEMU_CPU_neon := cortex-a72
QEMU_CPU_neondot := neoverse-n1
qemu/%: arm-programs
	@tests/unit/kernels/run build/arm $* "under qemu, as a $(QEMU_CPU_$*)" \
		qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu $(QEMU_CPU_$*)

# An intrinsic that simde.h lacks fails on every machine, and not only on those that need it.
simde-has/%: FORCE
	@$(CC) $(LANGUAGE) $(WARNINGS) -I. $(call portable_flags,$*) -fsyntax-only -x c kernels/isa/simd.h
