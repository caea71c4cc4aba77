"""The limits of docs/speech.md on recordings and forms, from both sides."""

import numpy as np
import pytest
from limits.capped import CappedDaemon
from media.test_audio import with_frames
from speech.forms import FORM, PATH, TOYS, form_of, post
from speech.reference import RATE, melody, recording
from speech.tiny import END, FIRST_TIME, Toy, write_toy
from support.task_folders import write_files

FILE = recording(melody(1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It says nothing, so that a window is soon done."""
    return write_toy(tmp_path_factory.mktemp("speech"), Toy(script=(FIRST_TIME, END)))


@pytest.fixture(scope="module")
def daemon(folder):
    with CappedDaemon(folder, "--request-memory-mb", 32) as running:
        yield running


def transcribe(daemon, file):
    return post(daemon.client, file=file, response_format="verbose_json")


def silence(frames, kind="WAV", rate=RATE):
    return recording(np.zeros(frames, np.int16), kind, rate=rate)


def assert_refused(reply, status, cause):
    assert reply.status == status and cause in reply.json()["error"]["message"], reply.body


def test_the_shortest_recording(daemon):
    assert transcribe(daemon, silence(160)).ok().json()["duration"] == 0.01
    assert_refused(transcribe(daemon, silence(159)), 400, "shorter than")


@pytest.mark.slow
def test_the_longest_recording(folder):
    """A file that does not declare its length is refused when that much is decoded."""
    with CappedDaemon(folder, "--request-memory-mb", 460, "--timeout-ms", 0) as daemon:
        daemon.cap_mb += 460
        assert transcribe(daemon, silence(7_200_000, "FLAC", 1000)).ok().json()["duration"] == 7200
        assert_refused(
            transcribe(daemon, with_frames(silence(7_200_001, "FLAC", 1000), 0)), 413, "120 minutes"
        )


def test_a_longer_one_is_refused_by_its_header(daemon):
    assert_refused(transcribe(daemon, with_frames(silence(9, "FLAC"), 7200 * RATE + 1)), 413, "120 minutes")


@pytest.mark.parametrize("kind", ["WAV", "MP3", "OGG"])
def test_memory_is_220_mib_an_hour_in_any_format(daemon, kind):
    """Five minutes are 18 MiB, and nine are 33."""

    def minutes(count):
        return silence(count * 60_000, rate=1000) if kind == "WAV" else silence(60 * 8000, kind, 8000) * count

    assert transcribe(daemon, minutes(5)).ok().json()["duration"] == pytest.approx(300, abs=2)
    assert_refused(transcribe(daemon, minutes(9)), 413, "--request-memory-mb")


@pytest.mark.parametrize(("inside", "outside"), [(1000, 999), (768_000, 768_001)])
def test_rates(daemon, inside, outside):
    assert transcribe(daemon, silence(inside, rate=inside)).ok().json()["duration"] == 1
    assert_refused(transcribe(daemon, silence(outside, rate=outside)), 400, "from 1000 to 768000")


def test_channels(daemon):
    file = silence((160, 1024))
    transcribe(daemon, file).ok()
    assert_refused(
        transcribe(daemon, file[:22] + (1025).to_bytes(2, "little") + file[24:]), 400, "1024 channels"
    )


def test_the_number_of_fields(daemon):
    post(daemon.client, *[("a", "")] * 63, file=FILE).ok()
    assert_refused(post(daemon.client, *[("a", "")] * 64, file=FILE), 400, "over 64 fields")


def test_the_headers_of_a_field(daemon):
    def with_head_of(size):
        line = b'Content-Disposition: form-data; name="file"'
        return daemon.client.request(
            "POST", PATH, form_of(file=FILE).replace(line, line.ljust(size - 4)), FORM
        )

    with_head_of(8192).ok()
    assert_refused(with_head_of(8193), 400, "over 8192 bytes of headers")


def test_the_boundary(daemon):
    def with_boundary(text):
        body = form_of(file=FILE).replace(b"--cut", f"--{text}".encode())
        return daemon.client.request(
            "POST", PATH, body, {"Content-Type": f"multipart/form-data; boundary={text}"}
        )

    with_boundary("-" * 200).ok()
    assert_refused(with_boundary("-" * 201), 400, "1 to 200 characters")


def test_the_size_of_a_form_that_is_full_of_near_boundaries(folder):
    room = (8 << 20) - len(form_of(file=FILE, user=""))
    filling = (b"\r\n--cut x" * room)[: room - 1] + b"x"
    with CappedDaemon(folder, "--max-body-mb", 8) as daemon:
        post(daemon.client, file=FILE, user=filling).ok()
        assert_refused(post(daemon.client, file=FILE, user=filling + b"x"), 413, "--max-body-mb")


def test_the_context_that_a_folder_states(tmp_path):
    for context in (15, 16, 65536, 65537):
        config = {"model_type": "whisper", "max_target_positions": context}
        write_files(write_toy(tmp_path / str(context), TOYS["scripted"]), {"config.json": config})
    with CappedDaemon("--models", tmp_path) as daemon:
        for context in (16, 65536):
            post(daemon.client, model=context, file=FILE).ok()
        for context in (15, 65537):
            assert_refused(post(daemon.client, model=context, file=FILE), 400, "not from 16 to 65536")
