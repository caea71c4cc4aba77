"""Changes the repository under the running daemon, as deployments do."""

import collections
import shutil
import signal

from server import samples
from soak.errands import WRITERS
from soak.questions import BUILT, pick


class Deployer:
    """The model `release` adds its release's number, so an answer shows which file gave it.

    Only one thread deploys. The others read `confirmed` before a request and `written` after it: the
    release that answers must lie between them."""

    def __init__(self, root, files):
        self.root, self.files = root, files
        self.version = self.written = self.confirmed = 1
        self.counts = collections.Counter()
        self.write_release()
        for name, model in BUILT.items():
            samples.put(root / f"{name}.onnx", model)
        for name in files:
            self.copy_model(name)
        for name, write in WRITERS.items():
            write(root / name)

    def release_path(self):
        return self.root / "release" / str(self.version) / "model.onnx"

    def write_release(self):
        samples.put(self.release_path(), samples.heavy_plus(self.written, megabytes=1))

    def copy_model(self, name):
        samples.put(self.root / f"{name}.onnx", self.files[name].read_bytes())

    def replace_file(self, rng):
        self.written += 1
        self.write_release()

    def replace_version(self, rng):
        old = self.release_path().parent
        self.version += 1
        self.replace_file(rng)
        shutil.rmtree(old)

    def break_file(self, rng):
        samples.put(self.release_path(), b"not a model \xff" + rng.bytes(8))

    def copy_a_model_again(self, rng):
        self.copy_model(pick(rng, list(self.files)))

    def copy_a_tasks_file_again(self, rng):
        path = pick(rng, sorted((self.root / pick(rng, list(WRITERS))).rglob("*.*")))
        samples.put(path, path.read_bytes())

    def deploy(self, daemon, client, rng):
        releases = [self.replace_file, self.replace_version, self.break_file]
        change = pick(rng, [*releases, self.copy_a_model_again, *[self.copy_a_tasks_file_again] * 2])
        change(rng)
        if rng.random() < 0.3:
            daemon.process.send_signal(signal.SIGHUP)
        client.request("POST", "/admin/reload").ok()
        self.confirmed = self.written
        self.counts[f"reload: {change.__name__}"] += 1
