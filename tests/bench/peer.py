"""Times a peer engine. It reads a JSON command a line, [method, arguments...], and answers each with a line.

Each peer gets its best settings, and is called so that Python converts as little as possible.
"""

import importlib
import json
import pickle
import re
import statistics
import sys
import time
from pathlib import Path

import numpy  # noqa: F401 (so that its memory counts as the interpreter's)
import support  # noqa: F401 (for its effect on ONNX Runtime)

WARM_UP_SECONDS = 0.05  # for threads that were stopped to spread over the cores again


def memory_mb(field):
    """VmRSS or VmHWM, the peak."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def load_onnxruntime(ort, model, feeds, threads):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    if any(array.dtype == object for array in feeds.values()):  # an OrtValue cannot be made of strings
        return lambda: session.run(None, feeds)
    values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in feeds.items()}
    return lambda: session.run_with_ort_values(None, values)


def load_openvino(openvino, model, feeds, threads):
    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(array.shape) for name, array in feeds.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": threads > 1,
        # Activations are rounded to 8 bits only where the file allows that, as in the other engines.
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 32 if b"accuracy_level" in Path(model).read_bytes() else 0,
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    for name, array in feeds.items():
        request.set_tensor(name, openvino.Tensor(array))
    return lambda: request.infer(share_outputs=True)


class Timer:
    def __init__(self, engine):
        self.interpreter_mb = memory_mb("VmRSS")
        self.library = importlib.import_module(engine)
        self.loader = {"onnxruntime": load_onnxruntime, "openvino": load_openvino}[engine]
        self.run = None

    def load(self, model, feeds_file, threads):
        feeds, self.run = pickle.loads(Path(feeds_file).read_bytes()), None
        start = time.perf_counter()
        try:
            self.run = self.loader(self.library, model, feeds, threads)
            self.run()
        except Exception as error:  # the libraries' exceptions share no narrower base
            return {"error": " ".join(str(error).split())}
        elapsed_ms = (time.perf_counter() - start) * 1e3
        return {"first_answer_ms": elapsed_ms, "peak_rss_mb": memory_mb("VmHWM") - self.interpreter_mb}

    def time(self, runs):
        warm = time.perf_counter() + WARM_UP_SECONDS
        while time.perf_counter() < warm:
            self.run()
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            self.run()
            times.append(time.perf_counter() - start)
        return statistics.median(times) * 1e3


if __name__ == "__main__":
    timer = Timer(sys.argv[1])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(timer, method)(*arguments)), flush=True)
