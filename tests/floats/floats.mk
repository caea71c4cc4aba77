# Float printing and parsing against other libraries: all 2^32 values, or a sample in `make test`.
ALL_FLOATS := $(BUILD)/all_floats

$(BUILD)/obj/tests/floats/charconv.o: tests/floats/charconv.cpp tests/floats/charconv.h
	@mkdir -p $(@D)
	@$(CXX) -std=c++17 -O2 -fPIC -Wall -Wextra -Werror -I. -c -o $@ $<

$(ALL_FLOATS): $(addprefix $(BUILD)/obj/,tests/floats/all_floats.o tests/floats/charconv.o \
		engine/json/number_read.o engine/json/number_write.o)
	@$(LINK) -o $@ $^ -lstdc++ -lm

.PHONY: all-floats some-floats
all-floats: test-setup
	@$(MAKE) $(ALL_FLOATS)
	@$(ALL_FLOATS) 1

some-floats: $(ALL_FLOATS)
	@$(ALL_FLOATS) 4099
