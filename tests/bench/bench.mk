# Benchmarks; docs/performance.md has the method. BENCH_FLAGS='--quick minilm' narrows `make bench`.
.PHONY: bench-setup bench-programs llama-cpp bench bench-generation bench-http bench-tasks bench-tables bench-overload
bench-setup: zoo
	@$(call pip_install,$(VENV),tests/bench/requirements.txt,--no-deps)
	@$(MAKE) bench-programs

bench-programs: $(ONNXD) $(addprefix $(BUILD)/peak-,$(ISAS))

$(BUILD)/peak-%: tests/bench/peak.c
	@mkdir -p $(@D)
	@$(COMPILE) $(ISA_FLAGS_$*) -o $@ $<

bench: bench-setup llama-cpp
	@TEST_BINARY=$(ONNXD) $(PYTHON_MODULE) bench.engines $(BENCH_FLAGS)

# A peer that takes minutes to build, once.
llama-cpp: bench-setup
	@$(INSTALL_PACKAGES) tests/bench/packages.txt
	@$(PYTHON_MODULE) bench.llama

bench-generation: llama-cpp
	@TEST_BINARY=$(ONNXD) $(PYTHON_MODULE) bench.generation $(BENCH_FLAGS)

bench-http: bench-setup
	@TEST_BINARY=$(ONNXD) $(PYTHON_MODULE) bench.serving $(BENCH_FLAGS)

bench-tables: test-setup $(ONNXD)
	@$(call pip_install,$(VENV),tests/bench/requirements.txt,--no-deps)
	@TEST_BINARY=$(ONNXD) $(PYTHON_MODULE) bench.tables $(BENCH_FLAGS)

bench-overload: bench-setup
	@TEST_BINARY=$(ONNXD) $(PYTHON_MODULE) bench.overload $(BENCH_FLAGS)

bench-tasks: bench-setup
	@TEST_BINARY=$(ONNXD) $(PYTHON_MODULE) bench.tasks $(BENCH_FLAGS)
