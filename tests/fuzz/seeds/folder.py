from pathlib import Path
from tempfile import TemporaryDirectory

from fuzz.repository import REQUESTS, write_repository

HAVE_OWN_TARGETS = ("request", "tokenizer.json", "chat_template.jinja")


def seeds():
    with TemporaryDirectory() as scratch:
        root = write_repository(Path(scratch))
        for model in REQUESTS:
            for path in sorted((root / model).rglob("*")):
                if path.is_file() and path.suffix != ".onnx" and path.name not in HAVE_OWN_TARGETS:
                    yield f"{path.relative_to(root)}\n".encode() + path.read_bytes()
