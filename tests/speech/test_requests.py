"""Forms as clients write them, refusals, and a recording among other requests."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from console.test_openapi import KEY, Api
from support.daemon import Daemon

from speech.forms import FORM, PATH, form_of, post
from speech.reference import melody, recording
from speech.tiny import Toy, encoder_model, write_toy

FILE = recording(melody(2))
TRICKY = FILE + b"\r\n--cutlery\r\n--cut--x\n--cut x\r"
PLAIN = form_of(model="merged", file=TRICKY, language="de")
PARTS = b'name="file"'


def minutes(count):
    """At a rate so low that the body is small."""
    return recording(np.random.default_rng(0).uniform(-1, 1, count * 60000), codec="PCM_U8", rate=1000)


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        (None, form_of(language="de", file=TRICKY, model="merged")),
        (None, form_of(("language", "de"), model="merged", file=TRICKY, language="de", stream="False")),
        (
            None,
            form_of(
                model="merged", file=TRICKY, language="de", prompt="", temperature="", response_format=""
            ),
        ),
        (None, form_of(("timestamp_granularities[]", "segment"), model="merged", file=TRICKY, language="de")),
        (None, b"a preamble\r\n" + PLAIN + b"an epilogue"),
        (None, PLAIN.removesuffix(b"\r\n")),
        (None, PLAIN.replace(b"--cut\r\n", b"--cut \t\r\n")),
        (
            None,
            PLAIN.replace(
                PARTS, b'filename="a;name=\\"model\\" \xc3\xa9.wav"; name=file\r\nContent-Type: a/b'
            ),
        ),
        (
            None,
            PLAIN.replace(
                b"Content-Disposition: form-data; name", b"A: b\r\ncontent-disposition:form-data;NAME"
            ),
        ),
        (None, form_of(model="merged", file="@", language="de").replace(b"\r", b"").replace(b"@", FILE)),
        ('Multipart/Form-Data; charset=utf-8; Boundary="cut"', PLAIN),
        ('multipart/form-data;boundary="a b;c=d" ; x=y', PLAIN.replace(b"--cut", b"--a b;c=d")),
    ],
    ids=range(12),
)
def test_forms_that_mean_the_same(daemon, content_type, body):
    headers = {"Content-Type": content_type} if content_type else FORM
    expected = post(daemon.client, model="merged", file=FILE, language="de").ok().json()
    assert expected["text"]
    assert daemon.client.request("POST", PATH, body, headers).ok().json() == expected


def assert_refused(reply, status, message):
    assert reply.status == status, reply.body
    assert message in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    ("content_type", "body", "message"),
    [
        ("audio/wav", FILE, "must be multipart/form-data"),
        ("multipart/form-data", PLAIN, "leave it to your HTTP library"),
        ("multipart/form-data; boundary=other", PLAIN, "lacks the boundary"),
        (None, b"", "lacks the boundary"),
        (None, PLAIN[:5000], "ends before its last boundary"),
        (None, PLAIN[:30], "ends before its last boundary"),
        (None, PLAIN.replace(PARTS, b'filename="a"'), "has no name"),
        (None, form_of(("file", FILE), model="merged", file=TRICKY), '"file" more than once'),
    ],
    ids=range(8),
)
def test_broken_forms(daemon, content_type, body, message):
    headers = {"Content-Type": content_type} if content_type else FORM
    assert_refused(daemon.client.request("POST", PATH, body, headers), 400, message)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"timestamp_granularities[]": "word"}, "times of words"),
        ({"timestamp_granularities": "word"}, "times of words"),
        ({"stream": "true"}, '"stream" is not supported'),
        ({"include[]": "logprobs"}, '"include[]" is not supported'),
        ({"chunking_strategy": "auto"}, '"chunking_strategy" is not supported'),
        ({"response_format": "diarized_json"}, '"srt", "vtt" or "verbose_json"'),
        ({"temperature": "1.5"}, "from 0 to 1"),
        ({"temperature": "nan"}, "from 0 to 1"),
        ({"temperature": "0,2"}, "from 0 to 1"),
        ({"language": "es"}, "does not know the language 'es'"),
        ({"prompt": b"caf\xe9"}, "UTF-8"),
        ({"file": ""}, 'as its field "file"'),
        ({"file": b"\0\0\0\x20ftypM4A " + bytes(64)}, "ffmpeg"),
    ],
    ids=range(13),
)
def test_refusals(daemon, fields, message):
    assert_refused(post(daemon.client, **{"model": "merged", "file": FILE} | fields), 400, message)


def test_the_model_must_be_known(daemon):
    assert_refused(post(daemon.client, model="whisper-1", file=FILE), 404, "the daemon has endless, english")


def test_a_folder_that_lacks_a_file_says_so_and_is_reloaded_with_it(tmp_path):
    write_toy(tmp_path, Toy("separate"))
    (tmp_path / "decoder_model.onnx").rename(tmp_path / ".aside")

    def replace(name, source):
        (tmp_path / source).rename(tmp_path / name)

    with Daemon(tmp_path, "--poll-ms", 20) as daemon:
        assert_refused(post(daemon.client, file=FILE), 400, "has no decoder_model.onnx")
        replace("decoder_model.onnx", ".aside")
        daemon.wait_until(lambda: post(daemon.client, file=FILE).status == 200)
        before = post(daemon.client, file=FILE, response_format="verbose_json").ok().body
        onnx.save(encoder_model(Toy(bins=64)), tmp_path / ".new")
        replace("encoder_model.onnx", ".new")
        daemon.wait_until(
            lambda: post(daemon.client, file=FILE, response_format="verbose_json").ok().body != before
        )


def test_other_encoders_with_decoders_are_not_taken_for_whisper(tmp_path):
    write_toy(tmp_path / "whisper", Toy())
    (write_toy(tmp_path / "t5", Toy()) / "config.json").write_text(json.dumps({"model_type": "t5"}))
    onnx.save(encoder_model(Toy()), tmp_path / "plain.onnx")
    with Daemon("--models", tmp_path) as daemon:
        post(daemon.client, file=FILE).ok()
        assert_refused(post(daemon.client, model="t5", file=FILE), 404, "has plain, whisper")
        assert_refused(post(daemon.client, model="plain", file=FILE), 400, "does not transcribe")


@pytest.mark.concurrency
@pytest.mark.parametrize("model", ["merged", "genai", "no-past"])
def test_company_changes_no_bit(daemon, model):
    def ask(seed):
        client = daemon.connect()
        file = recording(melody(35, seed))
        reply = post(client, model=model, file=file, prompt="x" * seed, response_format="verbose_json")
        client.close()
        return reply.ok().body

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(ask, range(6))) == [ask(seed) for seed in range(6)]
    assert ("one request at a time" in "".join(x for x in daemon.log.splitlines() if f"/{model}/" in x)) == (
        model == "no-past"
    )


@pytest.mark.concurrency
def test_a_long_recording_gives_way_and_is_freed_when_its_client_leaves(toys):
    with Daemon("--models", toys, "--threads", 1, "--timeout-ms", 0) as daemon:
        client, leaver = daemon.client, daemon.connect()
        idle = client.metric("onnxd_request_memory_bytes")
        leaver.send("POST", PATH, form_of(model="endless", file=minutes(20)), FORM)
        daemon.wait_until(lambda: client.metric("onnxd_batch_size_count", model="endless") > 3)
        post(client, model="merged", file=FILE).ok()
        post(client, model="endless", file=FILE, temperature=0.1).ok()
        assert client.metric("onnxd_request_memory_bytes") > idle + 20 * 60 * 16000 * 4
        leaver.close()
        daemon.wait_until(lambda: client.metric("onnxd_request_memory_bytes") <= idle + 65536)
        daemon.wait_for_log("status=499")


def test_the_deadline_ends_a_transcription(toys):
    with Daemon(toys / "endless", "--timeout-ms", 1) as daemon:
        assert_refused(post(daemon.client, file=minutes(10)), 504, "--timeout-ms")


@pytest.mark.exhaustive
def test_each_window_has_a_deadline_of_its_own(toys):
    with Daemon(toys / "endless", "--timeout-ms", 8000) as daemon:
        for count in (2**power for power in range(7)):
            start = time.monotonic()
            post(daemon.client, file=minutes(count)).ok()
            if time.monotonic() - start > 9:
                return
    pytest.fail("no recording took longer than the deadline")


def test_replies_are_as_the_openapi_document_says(toys):
    with Daemon(toys / "merged", "--api-keys", "admin") as daemon:
        api = Api(daemon)
        for path in (PATH, "/v1/audio/translations"):
            for kind in ("json", "text", "srt", "vtt", "verbose_json", "other"):
                reply = api.client.request("POST", path, form_of(file=FILE, response_format=kind), FORM | KEY)
                assert api.check_reply(path, "post", reply) == (400 if kind == "other" else 200)
