"""Streams, disconnects and reloads against one daemon on loopback that is short of memory.

It fails on a stream that is cut or differs from the request alone, and on leaked memory or descriptors."""

import argparse
import collections
import http.client
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from generate.talk import COMPLETIONS, ONLY_LETTERS, body_of, events, open_stream
from support.daemon import Daemon
from support.decoders import Form, decoder_model, file_name, write_decoder

from soak.rounds import memory_at_rest

VISITORS, RELEASES, MOST_GROWTH_MB = 8, 2, 8
FORMS = {"paged": {"attention": "grouped", "weights": "4-bit-rounded"}, "tensors": {"alibi": True}}
LIMITS = ("--total-memory-mb", 2, "--request-memory-mb", 2, "--poll-ms", 0, "--threads", 2)


def make_questions(rng):
    """Many share their first tokens."""
    opening = rng.integers(0, 256, 200).tolist()
    for number in range(16):
        prompt = opening[: rng.integers(200)] + rng.integers(0, 256, rng.integers(1, 90)).tolist()
        options = {
            "temperature": number % 2,
            "seed": number,
            "n": 1 + (number % 3 == 0),
            "logit_bias": ONLY_LETTERS,
        }
        yield body_of("paged" if number % 4 else "tensors", prompt, int(rng.integers(1, 60)), **options)


def answer_of(replies):
    """Each choice's log probabilities, from a whole reply or from a stream's chunks."""
    answer = collections.defaultdict(list)
    for choice in (choice for reply in replies for choice in reply["choices"] if choice["logprobs"]):
        answer[choice["index"]] += choice["logprobs"]["token_logprobs"]
    return answer


class StreamSoak:
    def __init__(self, root, daemon, seed):
        self.root, self.daemon, self.rng = root, daemon, np.random.default_rng(seed)
        self.questions = list(make_questions(self.rng))
        self.counts = collections.Counter()
        self.answers = [[] for _ in self.questions]
        for release in range(RELEASES):
            self.deploy(release)
            for question, answers in zip(self.questions, self.answers, strict=True):
                answers.append(answer_of([daemon.client.request("POST", COMPLETIONS, question).ok().json()]))
        assert all(first != second for first, second in self.answers)
        self.rest_descriptors = self.descriptors()

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.daemon.process.pid}/fd"))

    def deploy(self, release):
        for name, options in FORMS.items():
            form, hidden = Form(**options, seed=release), self.root / name / ".next"
            hidden.write_bytes(decoder_model(form).SerializeToString())
            hidden.rename(self.root / name / file_name(form))
        self.daemon.client.request("POST", "/admin/reload").ok()
        self.counts["reloads"] += 1

    def ask(self, client, rng):
        number, manner = (
            rng.integers(len(self.questions)),
            rng.choice(["whole", "streamed", "left early", "left late"]),
        )
        if manner in ("whole", "left early"):
            client.send("POST", COMPLETIONS, self.questions[number])
            if manner == "left early":
                return manner
            reply = client.receive()
            status, replies = reply.status, [reply.json()]
        else:
            response = open_stream(client, self.questions[number])
            if (status := response.status) == http.client.OK:
                if manner == "left late":
                    response.readline()
                    return manner
                *replies, last = events(response)
                assert last == "[DONE]", last
        if status == http.client.TOO_MANY_REQUESTS:
            time.sleep(0.01)
            return "refused"
        assert status == http.client.OK
        assert answer_of(replies) in self.answers[number]
        return manner

    def visit(self, seed, end):
        rng, counts = np.random.default_rng(seed), collections.Counter()
        while time.monotonic() < end:
            client = self.daemon.connect(Authorization=f"Bearer {rng.integers(3)}")
            counts[str(self.ask(client, rng))] += 1
            client.close()
        return counts

    def run_round(self, seconds):
        end = time.monotonic() + seconds
        with ThreadPoolExecutor(VISITORS) as pool:
            visits = [pool.submit(self.visit, self.rng.integers(1 << 32), end) for _ in range(VISITORS)]
            while time.monotonic() < end:
                self.deploy(int(self.rng.integers(RELEASES)))
                time.sleep(0.3)
            for visit in visits:
                self.counts += visit.result()
        metric = self.daemon.client.metric
        self.daemon.wait_until(lambda: metric("onnxd_request_memory_bytes") == 0, "memory to return")
        self.daemon.wait_until(lambda: self.descriptors() <= self.rest_descriptors, "descriptors to close")
        self.daemon.wait_until(
            lambda: metric("onnxd_kv_cache_bytes") == metric("onnxd_kv_cache_kept_bytes"), "pages to return"
        )


def start_daemon(root):
    for name, options in FORMS.items():
        write_decoder(root / name, Form(**options))
    return Daemon("--models", root, *LIMITS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options, rounds, resident = parser.parse_args(), 8, []
    with tempfile.TemporaryDirectory() as folder, start_daemon(Path(folder)) as daemon:
        soak = StreamSoak(Path(folder), daemon, options.seed)
        for _ in range(rounds):
            soak.run_round(options.seconds / rounds)
            resident.append(memory_at_rest(daemon))
            print(f"{resident[-1]:.1f} MiB: {dict(soak.counts)}", flush=True)
        assert daemon.is_sanitized() or min(resident[-2:]) - max(resident[1:3]) < MOST_GROWTH_MB, (
            "memory grows"
        )
    print("passed")


if __name__ == "__main__":
    main()
