# The README and the how-tos, with the exports from PyTorch that `make test` replaces with toys.
.PHONY: manual-test
manual-test: export-environment
	@$(INSTALL_PACKAGES) tests/speech/packages.txt
	@$(MAKE) all
	@$(PYTEST) tests/manual -m ''
