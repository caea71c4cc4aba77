"""Models that are published as ONNX files."""

import shutil

from huggingface_hub import hf_hub_download


def download(path, repository, file):
    shutil.copyfile(hf_hub_download(repository, file), path)
