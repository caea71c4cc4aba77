# Real models, made in .cache/zoo from the table in catalog.py. MODELS='resnet50 vit' makes only those.
EXPORT_ENVIRONMENT := .cache/torch

.PHONY: zoo zoo-light zoo-test export-environment demo
zoo-light: test-setup
	@$(PYTHON_MODULE) zoo.build --light

zoo: test-setup export-environment
	@$(PYTHON_MODULE) zoo.build $(MODELS)

zoo-test: zoo
	@$(MAKE) all packed-runner
	@$(PYTEST) tests/zoo tests/engine/test_packed_rows.py tests/tasks -m ''
	@$(MAKE) media-driver
	@$(PYTEST) tests/media -m heavy

# conda-forge has a CPU build of PyTorch. PyPI's works too, but brings several gigabytes of CUDA.
export-environment: test-setup
	@if test -x $(EXPORT_ENVIRONMENT)/bin/python; then :; \
	elif command -v micromamba >/dev/null; then \
		micromamba create -y -q -p $(abspath $(EXPORT_ENVIRONMENT)) --override-channels -c conda-forge \
			python=3.11 pip pytorch-cpu=2.13.0 torchvision=0.28.0; \
	else python3 -m venv $(EXPORT_ENVIRONMENT); fi
	@$(call pip_install,$(EXPORT_ENVIRONMENT),tests/zoo/requirements.txt)
	@$(call pip_install,$(EXPORT_ENVIRONMENT),tests/zoo/optimum-requirements.txt,--no-deps --upgrade --target .cache/optimum)

# Retrains the committed demo model.
demo: test-setup
	$(PYTHON_MODULE) zoo.recipes.digits
