"""Runs in .cache/torch: `peer.py FILE...` prints what transformers' Whisper-tiny hears in each."""

import json
import sys
import wave

import numpy as np
import torch
from support.paths import CACHE
from transformers import AutoProcessor, WhisperForConditionalGeneration


def main(paths):
    torch.set_num_threads(1)
    processor = AutoProcessor.from_pretrained("openai/whisper-tiny", cache_dir=CACHE / "hub")
    model = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny", cache_dir=CACHE / "hub")
    texts = []
    for path in paths:
        with wave.open(path) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(32768)
        whole = {"truncation": False, "padding": "longest"} if len(samples) > 30 * 16000 else {}
        inputs = processor(
            samples, sampling_rate=16000, return_tensors="pt", return_attention_mask=True, **whole
        )
        tokens = model.generate(
            **inputs, task="transcribe", return_timestamps=True, condition_on_prev_tokens=True
        )
        texts.append(processor.batch_decode(tokens, skip_special_tokens=True)[0].strip())
    print(json.dumps(texts))


if __name__ == "__main__":
    main(sys.argv[1:])
