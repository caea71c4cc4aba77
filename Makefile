# `make` builds build/onnxd and installs nothing. docs/development.md lists the other targets.
# SANITIZE=address (with UBSan), thread or fuzzer builds into build/<that word>/.

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif

BUILD ?= build$(if $(SANITIZE),/$(SANITIZE))
GENERATED := $(BUILD)/generated
ONNXD := $(BUILD)/onnxd

PACKAGES := libprotobuf-c openblas libpcre2-8 libutf8proc libjpeg libpng libwebp sndfile ogg vorbisfile libmpg123 soxr
SERVER_PACKAGES := libmicrohttpd libcjson zlib gnutls libnghttp2
# Third-party headers are system headers, so that our warnings do not apply to them.
package_flags = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(1) 2>/dev/null))
package_libs = $(shell pkg-config --libs $(1))

CFLAGS ?= -O2 -g1
PACKAGE_FLAGS := $(call package_flags,$(PACKAGES) $(SERVER_PACKAGES))
INCLUDES = -I. -I$(GENERATED) -D_GNU_SOURCE $(PACKAGE_FLAGS)
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes -Wno-missing-field-initializers
# ONNX's integer arithmetic wraps, hence -fwrapv. Contraction is off so that only explicit FMAs round once.
LANGUAGE := -std=c11 -pthread -fwrapv -fno-strict-aliasing -fno-math-errno -fno-trapping-math -ffp-contract=off
CODE := -ftree-vectorize -fPIC -fvisibility=hidden -fno-semantic-interposition
HARDENING := -fstack-protector-strong -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
LINK_HARDENING := -pie -Wl,-z,relro,-z,now,-z,noexecstack -Wl,--as-needed

ifneq ($(filter address fuzzer,$(SANITIZE)),)
SANITIZER := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
SANITIZER += $(if $(filter fuzzer,$(SANITIZE)),-fsanitize=fuzzer-no-link)
else ifeq ($(SANITIZE),thread)
SANITIZER := -fsanitize=thread
else ifneq ($(SANITIZE),)
$(error SANITIZE must be address, thread or fuzzer)
endif
ifneq ($(SANITIZE),)
HARDENING := -O1 -fno-omit-frame-pointer
endif

COMPILE = $(CC) $(LANGUAGE) $(CODE) $(WARNINGS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) $(HARDENING) $(SANITIZER) -MMD -MP
LINK = $(CC) -pthread $(SANITIZER) $(LINK_HARDENING) $(LDFLAGS)
ENGINE_LIBS = $(call package_libs,$(PACKAGES)) -lm -ldl
LIBS = $(call package_libs,$(SERVER_PACKAGES)) $(ENGINE_LIBS)

# Files named *.isa.c and *.dot.c are compiled once for each of ISAS and DOT_ISAS (kernels/isa/isa.h).
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine 2>/dev/null)))
ISAS_x86_64 := avx2 avx512
ISAS_aarch64 := neon
DOT_ISAS_x86_64 := avx2vnni avx512vnni
DOT_ISAS_aarch64 := neondot
ISAS := generic $(ISAS_$(MACHINE))
DOT_ISAS := $(ISAS) $(DOT_ISAS_$(MACHINE))
ISA_FLAGS_avx2 := -DSIMD_AVX2 -mavx2 -mfma -mf16c -mbmi2
ISA_FLAGS_avx2vnni := $(ISA_FLAGS_avx2) -DSIMD_DOT -mavxvnni
ISA_FLAGS_avx512 := $(ISA_FLAGS_avx2:SIMD_AVX2=SIMD_AVX512) -mavx512f -mavx512bw -mavx512dq -mavx512vl
ISA_FLAGS_avx512vnni := $(ISA_FLAGS_avx512) -DSIMD_DOT -mavx512vnni
# GCC's first scheduling pass hoists a tile's loads until its sums spill. Clang has no such pass.
ISA_FLAGS_neon := -DSIMD_NEON -fno-schedule-insns -Wno-ignored-optimization-argument
ISA_FLAGS_neondot := $(ISA_FLAGS_neon) -DSIMD_DOT -march=armv8.2-a+dotprod

find_files = $(sort $(shell find $(1) -name '$(2)'))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out %.isa.c %.dot.c,$(call find_files,$(1),*.c))) \
	$(foreach isa,$(ISAS),$(patsubst %.isa.c,$(BUILD)/obj/%.$(isa).o,$(call find_files,$(1),*.isa.c))) \
	$(foreach isa,$(DOT_ISAS),$(patsubst %.dot.c,$(BUILD)/obj/%.dot.$(isa).o,$(call find_files,$(1),*.dot.c))) \
	$(patsubst %.proto,$(GENERATED)/%.pb-c.o,$(call find_files,$(1),*.proto))

ENGINE_OBJECTS := $(call objects,engine kernels)
SERVER_OBJECTS := $(call objects,server config)
PROTO_HEADERS := $(patsubst %.proto,$(GENERATED)/%.pb-c.h,$(call find_files,engine server,*.proto))
GENERATED_HEADERS := $(PROTO_HEADERS) $(GENERATED)/op_families.h $(GENERATED)/service_descriptors.h

.PHONY: all objects clean FORCE
all: $(ONNXD)
objects: $(SERVER_OBJECTS) $(ENGINE_OBJECTS)

$(ONNXD): $(SERVER_OBJECTS) $(ENGINE_OBJECTS)
	@echo "LINK $@"
	@$(LINK) -o $@ $^ $(LIBS)

$(BUILD)/obj/%.o: %.c | $(GENERATED_HEADERS)
	@echo "CC $<"
	@mkdir -p $(@D)
	@$(COMPILE) -c -o $@ $<

define isa_rule
$(BUILD)/obj/%$(3).$(1).o: %.$(2).c
	@echo "CC $$< ($(1))"
	@mkdir -p $$(@D)
	@$$(COMPILE) $$(ISA_FLAGS_$(1)) -DISA_SUFFIX=$(1) -c -o $$@ $$<
endef
$(foreach isa,$(ISAS),$(eval $(call isa_rule,$(isa),isa)))
$(foreach isa,$(DOT_ISAS),$(eval $(call isa_rule,$(isa),dot,.dot)))

$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: %.proto
	@mkdir -p $(GENERATED)
	@protoc-c -I. --c_out=$(GENERATED) $<

$(GENERATED)/%.pb-c.o: $(GENERATED)/%.pb-c.c | $(PROTO_HEADERS)
	@$(COMPILE) -c -o $@ $<

# The list of operator tables, so that a new family needs no second file edited.
$(GENERATED)/op_families.h: FORCE
	@mkdir -p $(@D)
	@sed -n 's/^OP_\(CUSTOM_\)\?FAMILY(\([a-z0-9_]*\),.*/FAMILY(\2)/p' /dev/null $(call find_files,engine/ops,*.c) >$@.new
	@cmp -s $@.new $@ || cp $@.new $@

clean:
	rm -rf build

include config/setup/setup.mk tests/tests.mk tests/zoo/zoo.mk tests/bench/bench.mk docker/image.mk .ci/lint.mk
include engine/library.mk tests/unit/unit.mk tests/conformance/conformance.mk tests/clients/clients.mk engine/schema/schema.mk
include server/protocols/protocols.mk tests/fuzz/fuzz.mk tests/differential/differential.mk
include tests/allocation/allocation.mk tests/floats/floats.mk tests/soak/soak.mk
include tests/generate/generate.mk tests/speech/speech.mk tests/manual/manual.mk
include tests/portability/portability.mk tests/text/tokenizer.mk tests/media/media.mk

-include $(shell find $(BUILD)/obj $(GENERATED) -name '*.d' 2>/dev/null)
