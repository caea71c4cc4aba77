"""The independent judges, in a worker process that is replaced when one of them crashes or hangs."""

import contextlib
import multiprocessing
import resource
import warnings

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from support.models import element_type, run_ort, run_reference

from differential.draw import HALVES
from differential.engines import Answer

ORT, REFERENCE, TEXT = "ONNX Runtime", "reference", "text"
PATIENCE_SECONDS = 60
MOST_BYTES = 4 << 30


def ask_ort(model, feeds, _half):
    return run_ort(model, feeds)


def ask_reference(model, feeds, half):
    """NumPy would round `half` after every step of an operator, so that is computed in float."""
    if half is None:
        return run_reference(model, feeds)
    for tensor in model.graph.initializer:
        if (array := numpy_helper.to_array(tensor)).dtype in HALVES:
            tensor.CopyFrom(numpy_helper.from_array(array.astype(np.float32), tensor.name))
    feeds = {name: x.astype(np.float32) if x.dtype in HALVES else x for name, x in feeds.items()}
    for port in model.graph.input:
        port.type.tensor_type.elem_type = element_type(feeds[port.name])
    return [y.astype(half) if y.dtype == np.float32 else y for y in run_reference(model, feeds)]


def serve(connection, parents_end):
    parents_end.close()
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    while True:
        judges, message, feeds, half = connection.recv()
        for judge in judges:
            ask = {ORT: ask_ort, REFERENCE: ask_reference}[judge]
            try:
                answer = Answer(ask(onnx.ModelProto.FromString(message), feeds, half))
            except Exception as error:
                answer = Answer(refusal=f"{type(error).__name__}: {error}")
            connection.send(answer)


class Judges:
    def __init__(self):
        self.restarts = 0
        self.start()

    def start(self):
        context = multiprocessing.get_context("fork")
        self.connection, workers_end = context.Pipe()
        self.worker = context.Process(target=serve, args=(workers_end, self.connection), daemon=True)
        self.worker.start()
        workers_end.close()

    def stop(self):
        self.worker.kill()
        self.worker.join()
        self.connection.close()

    def submit(self, judges, message, case):
        self.asked = judges, message, case
        self.connection.send((judges, message, case.feeds, case.half))

    def receive(self):
        with contextlib.suppress(EOFError, ConnectionError):
            return self.connection.recv() if self.connection.poll(PATIENCE_SECONDS) else None

    def collect(self):
        """The answers by judge."""
        judges, message, case = self.asked
        answers = {}
        for i, judge in enumerate(judges):
            answers[judge] = self.receive() or Answer(refusal="crashed or hung", crashed=True)
            if answers[judge].crashed:
                self.stop()
                self.start()
                self.restarts += 1
                self.submit(judges[i + 1 :], message, case)
        return answers
