# `make lint` checks, `make format` rewrites. Generated tables are left to their generator.
C_FILES = $(shell find server engine kernels config tests -name '*.[ch]' -not -path '*/generated/*' | sort)

# For the test programs that include the public headers as users do.
INSTALLED_INCLUDES := -Iengine/include -isystem engine/include/generated

.PHONY: lint lint-setup lint-format lint-structure lint-python lint-tidy format
lint-setup: test-setup
	@$(INSTALL_PACKAGES) .ci/packages.txt

lint: lint-setup
	@$(MAKE) --keep-going lint-format lint-structure lint-python lint-tidy

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-structure:
	$(PYTHON) .ci/structure.py

lint-python:
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy --strict --ignore-missing-imports engine/schema engine/text/tokenizer config/packaging .ci/structure.py
	$(PYTHON) engine/schema/generate.py --check

lint-tidy: $(addprefix tidy/,$(filter %.c,$(C_FILES)))

tidy/%: $(GENERATED_HEADERS) FORCE
	@output=$$(clang-tidy --quiet $* -- -std=c11 $(INCLUDES) $(INSTALLED_INCLUDES) -DISA_SUFFIX=generic 2>&1) || { echo "$$output"; exit 1; }

format: lint-setup
	clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format .
