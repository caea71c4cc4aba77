"""Whisper's procedure at temperature 0, as a plain loop over ONNX Runtime that keeps no cache."""

import io
import zlib
from dataclasses import replace

import numpy as np
import onnxruntime
import soundfile
from media.test_audio import plain_log_mel
from scipy.special import log_softmax, logsumexp

from speech.tiny import END, FIRST_TIME, ID, decoder_model, encoder_model

RATE = 16000
LANGUAGES = {"en": "english", "de": "german", "fr": "french"}
NEVER = [ID[name] for name in ID if name not in ("endoftext", *LANGUAGES)]


def melody(seconds, seed=0):
    """Another pitch every 0.3 s, over a little noise, in steps that 16 bits hold."""
    generator, count = np.random.default_rng(seed), round(seconds * RATE)
    pitches = np.repeat(generator.uniform(100, 4000, count // 4800 + 1), 4800)[:count]
    samples = 0.4 * np.sin(2 * np.pi * np.cumsum(pitches) / RATE) + generator.normal(0, 0.01, count)
    return (samples * 32768).astype(np.int16)


def recording(samples, kind="WAV", codec=None, rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, codec, format=kind)
    return file.getvalue()


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def text_of(tokens):
    return bytes(token for token in tokens if token < END).decode()


def restricted(logits, written, barred):
    logits = logits.astype(np.float64)
    logits[barred + NEVER] = -np.inf
    times = [token for token in written if token >= FIRST_TIME]
    last = bool(written) and written[-1] >= FIRST_TIME
    before_last = len(written) < 2 or written[-2] >= FIRST_TIME
    if last and before_last:
        logits[FIRST_TIME:] = -np.inf
    elif last:
        logits[:END] = -np.inf
    if times:
        logits[FIRST_TIME : times[-1] + (0 if last and not before_last else 1)] = -np.inf
    if not written:
        logits[:FIRST_TIME] = logits[FIRST_TIME + 51 :] = -np.inf
    if logsumexp(logits[FIRST_TIME:]) > logits[:FIRST_TIME].max():
        logits[:FIRST_TIME] = -np.inf
    return log_softmax(logits)


def cut(tokens, frames):
    """The (start, end, tokens) of each segment, in frames, and how far the window moves."""
    is_time = [token >= FIRST_TIME for token in tokens]
    frame = [2 * (token - FIRST_TIME) for token in tokens]
    ends = [i for i in range(1, len(tokens)) if is_time[i - 1] and is_time[i]]
    if not ends:
        last = [f for f, flag in zip(frame[1:], is_time[1:], strict=True) if flag]
        return [(0, last[-1] if last else frames, tokens)], frames
    is_whole = is_time[-2:] == [False, True]
    ends += [len(tokens)] * is_whole
    pieces = [(frame[a], frame[b - 1], tokens[a:b]) for a, b in zip([0, *ends], ends, strict=False)]
    return pieces, frames if is_whole else frame[ends[-1] - 1]


class Reference:
    def __init__(self, toy):
        self.toy, plain = toy, replace(toy, files="no-past")
        self.encoder, self.decoder = session(encoder_model(plain)), session(decoder_model(plain, "whole"))

    def logits(self, tokens, states):
        return self.decoder.run(None, {"input_ids": np.array([tokens]), "encoder_hidden_states": states})[0][
            0
        ]

    def write(self, opening, states):
        written, total = [], 0
        while len(written) < self.toy.context // 2 and len(opening + written) < self.toy.context:
            odds = restricted(self.logits(opening + written, states)[-1], written, self.toy.barred)
            total += odds.max()
            if odds.argmax() == END:
                break
            written.append(int(odds.argmax()))
        text = text_of(written).strip().encode()
        at_start = self.logits(opening, states)[opening.index(ID["startoftranscript"])]
        return written, {
            "temperature": 0,
            "avg_logprob": total / (len(written) + 1),
            "compression_ratio": len(text) / len(zlib.compress(text)),
            "no_speech_prob": np.exp(log_softmax(at_start)[ID["nospeech"]]),
        }

    def transcribe(self, samples, language=None, prompt="", task="transcribe"):
        """The language's name, and the segments of verbose_json."""
        history, segments, seek = list(f" {prompt}".encode()) if prompt else [], [], 0
        while seek < len(samples) // 160:
            features = plain_log_mel(samples[seek * 160 :] / 32768, self.toy.bins)[None].astype(np.float32)
            (states,) = self.encoder.run(None, {"input_features": features})
            odds = self.logits([ID["startoftranscript"]], states)[0]
            language = language or max(LANGUAGES, key={code: odds[ID[code]] for code in LANGUAGES}.get)
            opening = [ID["startofprev"], *history[1 - self.toy.context // 2 :]] if history else []
            opening += [ID["startoftranscript"], *([ID[language], ID[task]] * self.toy.is_multilingual)]
            written, scores = self.write(opening, states)
            assert scores["avg_logprob"] > -1, "this window would be sampled"
            assert scores["compression_ratio"] < 2.4, "this window would be sampled"
            pieces, moved = cut(written, min(3000, len(samples) // 160 - seek))
            for start, end, tokens in pieces:
                if text_of(tokens).strip():
                    times = {"seek": seek, "start": (seek + start) / 100, "end": (seek + end) / 100}
                    segments.append(
                        {"id": len(segments), "text": text_of(tokens), "tokens": tokens} | times | scores
                    )
                    history += tokens
            seek += moved
        return LANGUAGES[language], segments
