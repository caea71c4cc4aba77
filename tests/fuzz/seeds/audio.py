import numpy as np
from speech.reference import melody, recording

KINDS = [
    ("WAV", "PCM_16", 16000),
    ("WAV", "FLOAT", 44100),
    ("WAV", "ULAW", 8000),
    ("WAVEX", "PCM_24", 48000),
    ("RF64", "PCM_U8", 11025),
    ("FLAC", "PCM_16", 16000),
    ("OGG", "VORBIS", 16000),
    ("OGG", "OPUS", 16000),
    ("MP3", "MPEG_LAYER_III", 16000),
]
TAG = b"ID3\4\0\0\0\0\0\x0cTIT2\0\0\0\2\0\0\3a"


def seeds():
    mono = melody(0.005)
    for kind, codec, rate in KINDS:
        for samples in (mono, np.stack([mono, -mono], axis=1)):
            file = recording(samples, kind, codec, rate)
            yield from (file, TAG + file, file + file)
