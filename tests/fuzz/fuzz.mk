# Each fuzz_NAME.c is a target. seeds/NAME.py writes its first inputs, and regressions/NAME/ keeps its findings.
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/fuzz/support/*.c))
FUZZ_DRIVER := $(if $(filter fuzzer,$(SANITIZE)),,$(BUILD)/obj/tests/fuzz/replay.o)
FUZZ_SECONDS ?= 900
FUZZ_CORPUS = .cache/fuzz/$*
FUZZ_MODELS := build/fuzzer/fuzz/models

$(BUILD)/fuzz/product.a: $(filter-out %/server/main.o,$(SERVER_OBJECTS)) $(ENGINE_OBJECTS) $(FUZZ_SUPPORT)
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/fuzz/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(FUZZ_DRIVER) $(BUILD)/fuzz/product.a
	@$(LINK) $(if $(FUZZ_DRIVER),,-fsanitize=fuzzer) -o $@ $^ $(LIBS)

.PHONY: fuzz fuzz-setup fuzz-programs
fuzz-programs: $(addprefix $(BUILD)/fuzz/fuzz_,$(FUZZ_NAMES))

fuzz-setup: test-setup
	@$(INSTALL_PACKAGES) tests/fuzz/packages.txt
	@$(MAKE) fuzz-programs SANITIZE=fuzzer CC=clang
	@$(PYTHON_MODULE) fuzz.repository $(FUZZ_MODELS)

fuzz: $(addprefix fuzz/,$(FUZZ_NAMES))

# With so many features, weighing them takes libFuzzer longer than running the models.
fuzz/model: FUZZ_TUNING := -entropic=0 -mutate_depth=8 -max_len=8192 -malloc_limit_mb=1100

fuzz/%: fuzz-setup
	@mkdir -p $(FUZZ_CORPUS)/corpus
	@$(PYTHON_MODULE) fuzz.seeds $* $(FUZZ_CORPUS)/corpus
	ONNXD_MODELS=$(FUZZ_MODELS) build/fuzzer/fuzz/fuzz_$* -max_total_time=$(FUZZ_SECONDS) -timeout=20 -print_final_stats=1 \
		-artifact_prefix=$(FUZZ_CORPUS)/ $(addprefix -dict=,$(wildcard tests/fuzz/seeds/$*.dict)) $(FUZZ_TUNING) $(FUZZ_FLAGS) \
		$(FUZZ_CORPUS)/corpus $(wildcard tests/fuzz/regressions/$*) 2>$(FUZZ_CORPUS)/log; \
		status=$$?; tail -n $$((status ? 80 : 7)) $(FUZZ_CORPUS)/log; exit $$status
