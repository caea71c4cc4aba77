"""Makes the zoo's missing models in .cache/zoo/<name>/model.onnx."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support.paths import CACHE, ROOT

from zoo.catalog import LANGUAGE_MODELS, MODELS, SPEECH_MODELS, ZOO, model_path

EXPORT_PYTHON = CACHE / "torch" / "bin" / "python"
RECIPES = MODELS | LANGUAGE_MODELS | SPEECH_MODELS


def run_recipe(name):
    """The folder appears only when it is whole, so an interrupted run leaves nothing to be trusted later."""
    model = RECIPES[name]
    module, function = model.recipe.split(".")
    recipe = getattr(importlib.import_module(f"zoo.recipes.{module}"), function)
    source = {"source": model_path(model.source)} if model.source else {}
    ZOO.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        folder = Path(scratch) / name
        folder.mkdir()
        recipe(folder / "model.onnx", **model.arguments, **source)
        folder.rename(ZOO / name)


def build(name):
    if (ZOO / name).exists():
        return
    model = RECIPES[name]
    if model.source:
        build(model.source)
    print(f"zoo: making {name}", flush=True)
    if model.needs_pytorch:
        code = f"from zoo.build import run_recipe; run_recipe({name!r})"
        environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
        subprocess.run([EXPORT_PYTHON, "-W", "ignore", "-c", code], env=environment, check=True)
    else:
        run_recipe(name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the default is every model")
    parser.add_argument("--light", action="store_true", help="only models that need no PyTorch")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(RECIPES):
        sys.exit(f"not in the zoo: {', '.join(sorted(unknown))}. It has: {', '.join(RECIPES)}")
    for name in arguments.names or RECIPES:
        if RECIPES[name].light or not arguments.light:
            build(name)


if __name__ == "__main__":
    main()
