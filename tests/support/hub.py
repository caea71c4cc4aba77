"""Files of public models on the Hugging Face hub, downloaded once into .cache/hub."""

from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from support.paths import CACHE

HUB = CACHE / "hub"


@cache
def hub_file(repository, name):
    """The file's path. One that was fetched before costs no request."""
    cached = try_to_load_from_cache(repository, name, cache_dir=HUB)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name, cache_dir=HUB))


def hub_folder(repository, *names):
    """A folder in the layout of the repository that has at least these files. It is shared: only read it."""
    paths = [hub_file(repository, name) for name in names]
    return paths[0].parents[names[0].count("/")]
