# Random operators and graphs against independent judges. `make differential CASES=1 SEED=N` replays case N;
# DIFFERENTIAL_FLAGS='--only Conv --verbose' narrows a run and prints each case.
CASES ?= 102000
SEED ?= 0

$(BUILD)/differential_runner: $(BUILD)/obj/tests/differential/runner.o $(ENGINE_OBJECTS)
	@$(LINK) -o $@ $^ $(ENGINE_LIBS)

.PHONY: differential differential-runner
differential-runner: $(BUILD)/differential_runner

differential: test-setup
	@$(MAKE) differential-runner
	@TEST_BINARY=$(ONNXD) OPENBLAS_NUM_THREADS=1 $(PYTHON_MODULE) differential \
		--cases $(CASES) --seed $(SEED) $(DIFFERENTIAL_FLAGS)
