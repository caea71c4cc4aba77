"""One client of the soak. Each action raises unless the daemon does exactly what it should."""

import collections
import dataclasses
import socket
import struct
import time

import numpy as np
from server.samples import FOREVER
from support.daemon import PATIENCE
from support.protocols import PROTOCOLS, Caller
from tritonclient.grpc import service_pb2

from soak.errands import ERRANDS, assert_same_reply
from soak.questions import pick, pick_weighted

STREAM = "/inference.GRPCInferenceService/ModelStreamInfer"
RESET_ON_CLOSE = struct.pack("ii", 1, 0)
POSTS = [errand.message for errand in ERRANDS.values() if errand.message.body]
CUT_SHORT = [
    dataclasses.replace(message, body=message.body[: len(message.body) // 3])
    for message in POSTS
    if "Accept" not in message.headers  # the start of a CSV file may be a whole one
]


class Visitor(Caller):
    def __init__(self, daemon, questions, replies, deployer, rng):
        super().__init__(daemon)
        self.questions, self.replies, self.deployer, self.rng = questions, replies, deployer, rng
        self.counts = collections.Counter()
        self.actions = {
            self.ask: 70,
            self.run_an_errand: 35,
            self.ask_release: 8,
            self.ask_on_a_stream: 2,
            self.send_bad_request: 10,
            self.send_part_of_an_errand: 3,
            self.leave_early: 4,
            self.leave_an_errand: 3,
            self.leave_an_endless_run: 0.1,
            self.reconnect: 1,
            self.look: 2,
        }

    def act(self):
        self.protocol_name = pick(self.rng, list(PROTOCOLS))
        self.protocol = PROTOCOLS[self.protocol_name]
        pick_weighted(self.rng, self.actions)()

    def count_answer(self, model, protocol):
        self.counts.update(["answers checked", f"model: {model}", f"protocol: {protocol}"])

    def any_framing(self):
        return {"compressed": self.rng.random() < 0.2, "chunked": self.rng.random() < 0.2}

    def ask(self):
        question, how = self.questions.draw(self.rng), self.any_framing()
        question.check(self.predict(self.protocol, question.model, question.feeds, question.expected, **how))
        self.count_answer(question.model, self.protocol_name)

    def run_an_errand(self):
        name = pick(self.rng, list(ERRANDS))
        message = ERRANDS[name].message
        answer = self.send(message, **(self.any_framing() if message.body else {}))
        assert answer.status == 200, (name, answer)
        assert_same_reply(answer.body, self.replies[name])
        self.counts.update(["answers checked", f"errand: {name}"])

    def send_part_of_an_errand(self):
        message = pick(self.rng, CUT_SHORT)
        answer = self.send(message)
        assert answer.status == 400 and answer.error, (message, answer)
        self.counts["bad requests refused"] += 1

    def ask_release(self):
        x, oldest = self.rng.integers(1000, size=(3, 2)).astype(np.float32), self.deployer.confirmed
        added = self.predict(self.protocol, "release", {"x": x}, ["y"])["y"] - x
        assert (added == added[0, 0]).all() and oldest <= added[0, 0] <= self.deployer.written, (
            oldest,
            added,
        )
        self.count_answer("release", self.protocol_name)

    def ask_on_a_stream(self):
        protocol, questions = PROTOCOLS["v2-grpc"], [self.questions.draw(self.rng) for _ in range(5)]
        bodies = [protocol.encode(question.model, question.feeds).body for question in questions]
        replies = self.channel.stream_stream(STREAM)(iter(bodies), PATIENCE)
        for question, body in zip(questions, replies, strict=True):
            reply = service_pb2.ModelStreamInferResponse.FromString(body)
            assert not reply.error_message, reply.error_message
            question.check(protocol.arrays(reply.infer_response))
            self.count_answer(question.model, "v2-grpc-stream")

    def send_bad_request(self):
        x, encode = np.float32([[1, 2]]), self.protocol.encode
        cut_short = encode("plus", {"x": x})
        cut_short.body = cut_short.body[:-3]
        cases = [
            (encode("nobody", {"x": x}), 404, "nobody"),
            (encode("plus", {"x": np.float32([[1, 2, 3]])}), 400, "'x'"),
            (encode("release", {"x": x * 1e8}), 400, "Gather"),  # it fails in the run, perhaps in a batch
            (cut_short, 500 if cut_short.over_grpc else 400, ""),  # gRPC prescribes INTERNAL
        ]
        message, status, cause = pick(self.rng, cases)
        answer = self.send(message, compressed=self.rng.random() < 0.3)
        assert answer.status == status and answer.error and cause in answer.error, (message, answer)
        self.counts["bad requests refused"] += 1

    def abandon(self, message, share_sent):
        pause = pick(self.rng, [0, 0.001, 0.01])
        if message.over_grpc:
            call = self.channel.unary_unary(message.path).future(message.body)
            time.sleep(pause)
            call.cancel()
        else:
            headers = message.headers | {"Host": "localhost", "Content-Length": len(message.body)}
            lines = [f"POST {message.path} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
            request = "\r\n".join(lines).encode() + message.body
            with socket.create_connection(("127.0.0.1", self.daemon.port), PATIENCE) as connection:
                connection.sendall(request[: int(len(request) * share_sent)])
                time.sleep(pause)
                if self.rng.random() < 0.5:
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        self.counts["requests abandoned"] += 1

    def leave_early(self):
        question = self.questions.draw(self.rng)
        self.abandon(self.protocol.encode(question.model, question.feeds), min(1, 2 * self.rng.random()))

    def leave_an_errand(self):
        self.abandon(pick(self.rng, POSTS), min(1, 3 * self.rng.random()))

    def leave_an_endless_run(self):
        protocol = PROTOCOLS[pick(self.rng, ["columns", "v2-binary", "v2-grpc", "tensorflow-grpc"])]
        self.abandon(protocol.encode("spin", {"n": np.array(FOREVER)}), 1)

    def look(self):
        paths = ["/v2/health/ready", "/metrics", "/v1/models/release", "/v2/models/release/config"]
        self.http.get(pick(self.rng, [*paths, "/v2/models/stats", "/openapi.json"])).ok()
