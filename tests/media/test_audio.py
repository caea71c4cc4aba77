"""Recordings against the tones that they were made from, and spectrograms against NumPy."""

import io
import struct

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from support.models import machine_isas

from media.driver import MediaError, call

RATE = 16000


def tones(rate, channels, seconds=1.0):
    """A pitch for each channel, faded in and out."""
    time = np.arange(round(rate * seconds))[:, None] / rate
    return (
        0.5
        * np.sin(2 * np.pi * time * (200 + 37 * np.arange(channels)))
        * np.sin(np.pi * time / seconds) ** 2
    )


def recorded(samples, rate, kind="WAV", codec=None, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, codec, format=kind, **options)
    return file.getvalue()


def decode(file, **variables):
    return call(["audio"], file, **variables)[0]


@pytest.mark.parametrize(
    ("kind", "codec", "rate", "channels", "error"),
    [
        ("WAV", "FLOAT", 16000, 1, 1e-7),
        ("WAV", "PCM_16", 44100, 2, 1e-4),
        ("WAV", "PCM_U8", 11025, 1, 2e-2),
        ("WAV", "ULAW", 8000, 1, 2e-2),
        ("WAV", "DOUBLE", 1000, 1, 1e-3),
        ("WAV", "PCM_32", 44101, 3, 1e-5),
        ("WAVEX", "PCM_24", 96000, 6, 1e-5),
        ("RF64", "PCM_16", 768000, 1, 1e-4),
        ("FLAC", "PCM_24", 48000, 8, 1e-5),
        ("OGG", "VORBIS", 22050, 2, 3e-2),
        ("OGG", "OPUS", 48000, 2, 3e-2),
        ("MP3", None, 44100, 2, 3e-2),
        ("MP3", None, 16000, 1, 3e-2),
    ],
)
def test_any_rate_and_channels_become_mono_at_16_khz(kind, codec, rate, channels, error):
    actual = decode(recorded(tones(rate, channels), rate, kind, codec))
    assert_allclose(actual, tones(RATE, channels).mean(axis=1), atol=error)


def test_what_is_too_high_to_keep_is_not_folded_down():
    whistle = np.sin(2 * np.pi * 9000 * np.arange(48000) / 48000) * np.hanning(48000)
    assert np.abs(decode(recorded(whistle, 48000, codec="FLOAT"))).max() < 1e-4


@pytest.mark.parametrize("rate", [16000, 44100])
def test_an_empty_recording_is_empty(rate):
    assert decode(recorded(np.zeros(0), rate)).shape == (0,)


def with_frames(flac, count):
    """The count is the last 36 bits before the checksum."""
    (field,) = struct.unpack(">Q", flac[18:26])
    return flac[:18] + struct.pack(">Q", field >> 36 << 36 | count) + flac[26:]


@pytest.mark.parametrize("length", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_written_to_a_pipe_is_read_whole(length):
    file = recorded(tones(RATE, 1), RATE)
    piped = (
        file[:4]
        + struct.pack("<I", min(length + 36, 0xFFFFFFFF))
        + file[8:40]
        + struct.pack("<I", length)
        + file[44:]
    )
    assert_array_equal(decode(piped), decode(file))


def test_a_flac_written_to_a_pipe_is_read_whole():
    file = recorded(tones(44100, 2, 5), 44100, "FLAC")
    assert_array_equal(decode(with_frames(file, 0)), decode(file))


@pytest.mark.parametrize("kind", ["MP3", "FLAC"])
def test_tags_are_passed_over(kind):
    file = recorded(tones(RATE, 1), RATE, kind)
    tag = b"ID3\4\0\0\0\0\1\2" + b"\xff" * 130
    assert_array_equal(decode(tag + tag + bytes(9) + file + b"TAG" + bytes(125)), decode(file))


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
def test_an_mp3_need_not_begin_with_a_frame(rate):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 4 * rate)
    file = recorded(noise, rate, "MP3", bitrate_mode="VARIABLE", compression_level=0.5)
    assert_array_equal(decode(bytes(5000) + b"junk" + file), decode(file))
    assert 1.7 < len(decode(file[len(file) // 2 :])) / RATE < 2.3


def in_wav(mp3):
    chunks = b"WAVEfmt " + struct.pack("<IHHIIHHH12x", 30, 0x55, 1, RATE, 4000, 1, 0, 12)
    chunks += b"data" + struct.pack("<I", len(mp3)) + mp3
    return b"RIFF" + struct.pack("<I", len(chunks)) + chunks


@pytest.mark.parametrize("wrap", [bytes, in_wav])
def test_an_mp3_that_does_not_state_its_length_is_read_whole(wrap):
    """Its first frames are its largest, so an estimate from them falls short."""
    samples = np.concatenate([np.random.default_rng(0).uniform(-0.5, 0.5, RATE), np.zeros(5 * RATE)])
    file = recorded(samples, RATE, "MP3", bitrate_mode="VARIABLE", compression_level=0)
    headless = file[file.index(file[:2], file.index(b"Xing") + 150) :]
    assert 6 <= len(decode(wrap(headless))) / RATE < 6.2


@pytest.mark.parametrize("kind", ["MP3", "OGG"])
def test_joined_files_are_read_whole_whatever_their_rates(kind):
    files = [
        recorded(tones(rate, channels), rate, kind) for rate, channels in ((44100, 2), (44100, 2), (22050, 1))
    ]
    assert 3 <= len(decode(b"".join(files))) / RATE < 3.3


@pytest.mark.parametrize("kind", ["WAV", "OGG", "MP3"])
def test_a_file_that_was_cut_short_gives_what_it_has(kind):
    file = recorded(np.random.default_rng(0).uniform(-0.5, 0.5, 10 * RATE), RATE, kind)
    part = decode(file[: len(file) // 2])
    assert 3 < len(part) / RATE < 5.5
    assert_array_equal(part, decode(file)[: len(part)])


FLAC = recorded(tones(RATE, 1), RATE, "FLAC")
OGG = recorded(tones(RATE, 1), RATE, "OGG")
HOW = ".*ffmpeg -i"
REFUSALS = {
    "M4A or MP4 recordings are not supported" + HOW: b"\0\0\0\x1cftypM4A \0\0\0\0",
    "WebM" + HOW: b"\x1a\x45\xdf\xa3\x9f\x42\x86\x81",
    "AMR" + HOW: b"#!AMR\n<",
    "AAC" + HOW: b"ID3\4\0\0\0\0\0\0\xff\xf1\x50\x80",
    "AIFF" + HOW: recorded(tones(RATE, 1), RATE, "AIFF"),
    "chained Opus" + HOW: 2 * recorded(tones(RATE, 1), RATE, "OGG", "OPUS"),
    "the file is not a recording" + HOW: b"",
    "the file is not a recording in": np.random.default_rng(0).bytes(1 << 16),
    "the WAV file is damaged": b"RIFF\0\0\0\0WAVEfmt ",
    "the FLAC file is damaged": FLAC[: len(FLAC) // 2],
    "the Ogg file is damaged": OGG[:100],
    "the MP3 file is damaged": b"\xff\xfb" + b"text" * 2000,
    "the recording has samples that are not finite": recorded(np.array([0, np.nan]), RATE, codec="FLOAT"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_names_its_cause(message):
    with pytest.raises(MediaError, match=f"INVALID_INPUT: {message}"):
        decode(REFUSALS[message])


def test_a_declared_length_is_refused_before_any_work():
    with pytest.raises(MediaError, match=r"TOO_LARGE: .*limit of 120 minutes"):
        decode(with_frames(FLAC, 7200 * RATE + 1), CHECKPOINTS=0)
    with pytest.raises(MediaError, match="TOO_LARGE: 7200 s of the recording"):
        decode(with_frames(FLAC, 7200 * RATE), CHECKPOINTS=0, BUDGET=1 << 26)


def test_a_bomb_that_declares_nothing_meets_the_budget_or_the_checkpoint():
    bomb = with_frames(recorded(np.zeros(2_000_000, np.int16), 1000, "FLAC"), 0)
    with pytest.raises(MediaError, match="TOO_LARGE"):
        decode(bomb, BUDGET=1 << 24)
    with pytest.raises(MediaError, match="stopped at a checkpoint"):
        decode(bomb, CHECKPOINTS=2)


def plain_log_mel(samples, bins):
    window = np.zeros(30 * RATE)
    window[: len(samples)] = samples[: len(window)]
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(window, 200, "reflect"), 400)[::160][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(401)[:-1])) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), bins + 2)
    corners = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    filters = [
        np.interp(np.arange(201) * 40, corners[i : i + 3], [0, 2 / (corners[i + 2] - corners[i]), 0])
        for i in range(bins)
    ]
    logs = np.log10(np.maximum(filters @ power.T, 1e-10))
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


@pytest.mark.parametrize("bins", [80, 128])
def test_log_mel_features(bins):
    cases = [
        (0, 0),
        (1, 0),
        (50, 99),
        (16_121, 0),
        (479_990, 0),
        (490_000, 0),
        (490_000, 4321),
        (490_000, 480_000),
    ]
    for turn, (count, offset) in enumerate(cases):
        noise = np.random.default_rng(count).normal(0, 0.2, count) * np.cos(np.arange(count) / 5000) ** 10
        samples = (noise + 0.1 * np.sin(np.arange(count) * 0.3)).astype(np.float32)
        actual, _ = call(
            ["mel", bins, offset], samples.tobytes(), ONNXD_ISA=machine_isas()[turn % len(machine_isas())]
        )
        assert_allclose(actual, plain_log_mel(samples[offset:], bins)[None], atol=1e-5)


def test_too_many_bins_are_refused():
    with pytest.raises(MediaError, match=r"UNSUPPORTED: .*129 mel bins"):
        call(["mel", 129, 0], b"")
