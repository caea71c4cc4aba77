"""What comes of a recording, through the stock client."""

import numpy as np
import openai
import pytest
from support.daemon import Daemon

from speech.forms import TOYS, post
from speech.reference import RATE, Reference, melody, recording
from speech.tiny import Toy, write_toy

SHORT, LONG = melody(8), melody(75, seed=1)


def verbose(route, model, samples, **options):
    file = ("a.wav", recording(samples))
    return route.create(model=model, file=file, response_format="verbose_json", **options).to_dict()


def assert_same(reply, segments):
    assert segments
    assert [segment["tokens"] for segment in reply["segments"]] == [segment["tokens"] for segment in segments]
    for actual, expected in zip(reply["segments"], segments, strict=True):
        assert actual | {"tokens": 0} == pytest.approx(expected | {"tokens": 0}, abs=2e-3)
    assert reply["text"] == "".join(segment["text"] for segment in segments).strip()


@pytest.mark.parametrize("model", ["merged", "separate", "no-past", "genai", "hub"])
def test_each_form_of_folder_gives_the_tokens_of_a_plain_loop(audio, model):
    language, segments = Reference(TOYS[model]).transcribe(LONG)
    reply = verbose(audio.transcriptions, model, LONG)
    assert_same(reply, segments)
    assert (reply["task"], reply["language"], reply["duration"]) == ("transcribe", language, 75)
    assert any(segment["seek"] % 3000 for segment in segments), "no window was moved by its timestamps"


@pytest.mark.parametrize(
    ("given", "code"), [("de", "de"), ("French", "fr"), ("en-GB", "en"), (" DE\n", "de")]
)
def test_language(audio, given, code):
    language, segments = Reference(TOYS["merged"]).transcribe(SHORT, code)
    reply = verbose(audio.transcriptions, "merged", SHORT, language=given)
    assert_same(reply, segments)
    assert reply["language"] == language


@pytest.mark.parametrize(
    ("prompt", "read"),
    [
        (" onnxd \n", "onnxd"),
        ("only the end of a long prompt fits in half of the context " * 9 + "here", None),
        ("<|translate|>", None),
        ("a<|0.00|>b", "ab"),
    ],
)
def test_a_prompt_is_earlier_text(audio, prompt, read):
    _, segments = Reference(TOYS["genai"]).transcribe(SHORT, prompt=read or prompt)
    assert_same(verbose(audio.transcriptions, "genai", SHORT, prompt=prompt), segments)


def test_translation(audio):
    _, segments = Reference(TOYS["merged"]).transcribe(SHORT, task="translate")
    reply = verbose(audio.translations, "merged", SHORT)
    assert_same(reply, segments)
    assert (reply["task"], reply["language"]) == ("translate", "english")


def test_an_english_model_is_told_no_language(audio):
    _, segments = Reference(TOYS["english"]).transcribe(SHORT, "en")
    assert_same(verbose(audio.transcriptions, "english", SHORT), segments)
    for route, options in ((audio.transcriptions, {"language": "de"}), (audio.translations, {})):
        with pytest.raises(openai.BadRequestError, match="knows only English"):
            verbose(route, "english", SHORT, **options)


def test_a_variant_takes_its_own_encoder_and_the_folders_language(tmp_path):
    write_toy(tmp_path, Toy("separate", bins=64), "onnx")
    write_toy(tmp_path, Toy("separate"), "onnx", "_other", language="<|fr|>")
    with Daemon(tmp_path, "--model-file", "decoder_with_past_model_other") as daemon:
        reply = post(daemon.client, file=recording(SHORT), response_format="verbose_json").ok().json()
    assert_same(reply, Reference(Toy()).transcribe(SHORT, "fr")[1])


def test_text_that_is_unlikely_is_tried_again_up_to_a_temperature_of_one(audio):
    reply = verbose(audio.transcriptions, "unsure", LONG)
    assert {segment["temperature"] for segment in reply["segments"]} == {1}
    assert verbose(audio.transcriptions, "unsure", LONG) == reply


def test_text_that_repeats_itself_is_tried_again(tmp_path):
    """Even one letter compresses that well only in a longer window."""
    with Daemon(write_toy(tmp_path, Toy(stutter=100, context=128))) as daemon:
        reply = post(daemon.client, file=recording(SHORT), response_format="verbose_json").ok().json()
    (segment,) = reply["segments"]
    assert (segment["text"], segment["temperature"], segment["end"]) == ("a" * 63, 1, 8)
    assert segment["avg_logprob"] > -1


def test_a_temperature_that_is_given_is_the_only_one(audio):
    reply = verbose(audio.transcriptions, "unsure", LONG, temperature=0.3)
    assert {segment["temperature"] for segment in reply["segments"]} == {0.3}
    assert reply["text"] != verbose(audio.transcriptions, "unsure", LONG, temperature=0.01)["text"]


def test_a_window_is_silence_only_if_its_text_is_unlikely_too(audio):
    reply = verbose(audio.transcriptions, "silent", LONG)
    assert (reply["text"], reply["segments"]) == ("", [])
    _, segments = Reference(TOYS["whispering"]).transcribe(SHORT)
    assert segments[0]["no_speech_prob"] > 0.6
    assert_same(verbose(audio.transcriptions, "whispering", SHORT), segments)


@pytest.mark.parametrize(
    ("kind", "content_type", "expected"),
    [
        ("json", "application/json", '{"text":"a<b&\\n\\nc x-->y."}\n'),
        ("text", "text/plain", "a<b&\n\nc x-->y.\n"),
        (
            "srt",
            "text/plain",
            "1\n00:00:00,500 --> 00:00:02,460\na<b&  c\n\n2\n00:00:03,000 --> 00:00:12,020\nx-- >y.\n\n",
        ),
        (
            "vtt",
            "text/vtt",
            "WEBVTT\n\n00:00:00.500 --> 00:00:02.460\na&lt;b&amp;  c\n\n"
            "00:00:03.000 --> 00:00:12.020\nx--&gt;y.\n\n",
        ),
    ],
)
def test_response_formats(audio, kind, content_type, expected):
    file = ("a.wav", recording(melody(13)))
    reply = audio.transcriptions.with_raw_response.create(model="scripted", file=file, response_format=kind)
    assert (reply.text, reply.headers["content-type"].split(";")[0]) == (expected, content_type)
    assert getattr(reply.parse(), "text", reply.parse()) in (expected, "a<b&\n\nc x-->y.")


def test_subtitles_past_a_minute_agree_with_the_segments(audio):
    last = verbose(audio.transcriptions, "merged", LONG)["segments"][-1]
    cues = audio.transcriptions.create(model="merged", file=("a", recording(LONG)), response_format="srt")
    assert f"{last['id'] + 1}\n00:01:{last['start'] - 60:06.3f} -->".replace(".", ",") in cues


@pytest.mark.parametrize(
    ("kind", "codec", "rate"),
    [
        ("WAV", "FLOAT", 8000),
        ("FLAC", None, 44100),
        ("OGG", "VORBIS", 22050),
        ("OGG", "OPUS", 48000),
        ("MP3", None, 32000),
    ],
)
def test_containers(audio, kind, codec, rate):
    stereo = np.sin(np.arange(2 * rate)[:, None] * [0.05, 0.11]) / 2
    file = ("misnamed.m4a", recording(stereo, kind, codec, rate))
    reply = audio.transcriptions.create(model="scripted", file=file, response_format="verbose_json")
    assert (reply.text, reply.duration) == ("a<b&\n\nc x-->y.", pytest.approx(2, abs=0.01))


def test_a_lossless_container_changes_nothing(daemon):
    files = [recording(SHORT), recording(np.stack([SHORT, SHORT], 1), "FLAC", rate=RATE)]
    first, second = (
        post(daemon.client, file=f, model="genai", response_format="verbose_json") for f in files
    )
    assert first.ok().body == second.body
