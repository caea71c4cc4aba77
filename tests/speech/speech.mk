# Whisper-tiny from both exporters: against transformers, and timed against ONNX Runtime GenAI.
.PHONY: speech-setup speech-test bench-speech
speech-setup:
	@$(MAKE) zoo MODELS='whisper-genai whisper-optimum'
	@$(INSTALL_PACKAGES) tests/speech/packages.txt
	@$(MAKE) all

speech-test: speech-setup
	@$(PYTEST) tests/speech -m heavy

bench-speech: speech-setup
	@$(call pip_install,$(VENV),tests/bench/requirements.txt,--no-deps)
	@TEST_BINARY=$(ONNXD) $(PYTHON_MODULE) bench.speech $(BENCH_FLAGS)
