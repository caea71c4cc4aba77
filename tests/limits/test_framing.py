"""Requests whose end is in doubt. A proxy might see another end, so what follows must never be served."""

import contextlib
import re

import pytest
from limits.capped import OPENING

BODY = b'{"inputs": [[1, 2]]}'
CHUNKS = b"14\r\n" + BODY + b"\r\n0\r\n\r\n"
CHUNKED = b"Transfer-Encoding: chunked"
LAST = b"GET /v2/health/live HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"


def replies(daemon, headers, body):
    """The statuses for this request and a second behind it, and all that the daemon sent.

    libmicrohttpd 0.9.75 repeats the head of some refusals of its own, so one status may come twice."""
    received = b""
    with daemon.raw_connection() as connection, contextlib.suppress(ConnectionResetError):
        connection.sendall(OPENING + headers + b"\r\n\r\n" + body + LAST)
        while piece := connection.recv(65536):
            received += piece
    return [int(status) for status in re.findall(rb"HTTP/1\.1 (\d+) ", received)], received.decode()


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (b"Content-Length: 20", BODY),
        (b"content-length:020", BODY),
        (CHUNKED, CHUNKS),
        (b"TRANSFER-ENCODING: Chunked", CHUNKS),
        (CHUNKED, b"14;name=value\r\n" + BODY + b"\r\n0\r\nTrailer: a\r\n\r\n"),
    ],
)
def test_plain_framing(daemon, headers, body):
    statuses, text = replies(daemon, headers, body)
    assert statuses == [200, 200] and "[[2.0,3.0]]" in text


DOUBTFUL = {
    "length and chunks": (b"Content-Length: 31\r\n" + CHUNKED, CHUNKS, "not several or both"),
    "chunks and length": (CHUNKED + b"\r\nContent-Length: 4", CHUNKS, "not several or both"),
    "two lengths": (b"Content-Length: 20\r\nContent-Length: 2", BODY, "not several or both"),
    "the same length twice": (b"Content-Length: 20\r\nContent-Length: 20", BODY, "not several or both"),
    "chunked twice": (CHUNKED + b"\r\n" + CHUNKED, CHUNKS, "not several or both"),
    "a list of lengths": (b"Content-Length: 20, 20", BODY, "Content-Length"),
    "a signed length": (b"Content-Length: +20", BODY, "Content-Length"),
    "a negative length": (b"Content-Length: -1", BODY, "Content-Length"),
    "a length in hexadecimal": (b"Content-Length: 0x14", BODY, "Content-Length"),
    "an empty length": (b"Content-Length:", b"", "Content-Length"),
    "another coding": (b"Transfer-Encoding: gzip", BODY, "only Transfer-Encoding is chunked"),
    "a list of codings": (
        b"Transfer-Encoding: identity, chunked",
        CHUNKS,
        "only Transfer-Encoding is chunked",
    ),
    "a space before the colon": (b"Content-Length: 31\r\nTransfer-Encoding : chunked", CHUNKS, "white space"),
    "a vertical tab in a name": (b"Content-Length: 20\r\nTransfer-Encoding\v: chunked", BODY, "header"),
    "a folded length": (b"Content-Length:\r\n 20", BODY, ""),
    "a folded coding": (b"Content-Length: 20\r\nTransfer-Encoding:\r\n chunked", BODY, ""),
    "a fold that completes a name": (b"Content-Lengt: 20\r\n h", b"", ""),
    "a bare CR in a value": (b"Content-Length: 20\r\nNote: a\rTransfer-Encoding: chunked", BODY, ""),
    "a chunk size that is no number": (CHUNKED, b"zz\r\n" + BODY + b"\r\n0\r\n\r\n", "chunk"),
    "a chunk longer than its size": (CHUNKED, b"4\r\n" + BODY + b"\r\n0\r\n\r\n", "chunk"),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_doubtful_framing_ends_the_connection(daemon, case):
    headers, body, cause = DOUBTFUL[case]
    statuses, text = replies(daemon, headers, body)
    assert set(statuses) == {400} and cause in text, text


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (b"Content-Length: 99999999999", b""),
        (b"Content-Length: 18446744073709551615", b""),
        (b"Content-Length: 18446744073709551636", BODY),  # 20, in 64 bits
        (CHUNKED, b"10000000000000014\r\n" + BODY + b"\r\n0\r\n\r\n"),
        (b"Expect: 100-continue\r\nContent-Length: 1048577", b""),
    ],
)
def test_a_huge_length_is_refused_without_waiting_for_the_body(daemon, headers, body):
    assert set(replies(daemon, headers, body)[0]) in ({413}, {400})


def test_size_of_the_headers(daemon):
    length = b"Content-Length: 20\r\nNote: "
    assert replies(daemon, length + b"a" * 15000, BODY)[0] == [200, 200]
    assert replies(daemon, length + b"a" * 33000, BODY)[0] == [431]
