# Each tests/unit/test_*.c is a cmocka program that tests the engine. The other C files here are shared by all of them.
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))

include tests/unit/kernels/kernels.mk

$(BUILD)/unit/engine.a: $(ENGINE_OBJECTS) $(UNIT_SUPPORT)
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/unit/test_%: $(BUILD)/obj/tests/unit/test_%.o $(BUILD)/unit/engine.a
	@$(LINK) -o $@ $^ -lcmocka $(ENGINE_LIBS)

.PHONY: unit-test
unit-test: $(UNIT_TESTS) $(KERNEL_TESTS)
	@set -e; for test in $^; do echo "$$test"; $(EMULATOR) $$test; done
