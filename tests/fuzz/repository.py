"""The models that support/daemon.c serves: python -m fuzz.repository FOLDER"""

import sys
from pathlib import Path

from support.decoders import Form, write_decoder
from support.oip_models import add_one, all_models, put
from support.task_folders import write_files

from fuzz.seeds.tasks import folders


def write_repository(root):
    for name, model in all_models().items():
        put(root, name, 1, model)
    for version in (1, 2):
        put(root, "add", version, add_one(version))
    (root / "add" / "onnxd.json").write_text('{"labels": {"stable": 1, "gone": 9}}')
    for name, files in folders().items():
        write_files(root / name, files)
    write_decoder(root / "decoder", Form("grouped", context=400))
    return root


if __name__ == "__main__":
    write_repository(Path(sys.argv[1]))
