"""The module of each fuzz target's name has `seeds()`, which yields that target's first inputs as bytes."""

from importlib import import_module


def write_seeds(target, folder):
    paths = []
    for number, seed in enumerate(import_module(f"fuzz.seeds.{target}").seeds()):
        paths.append(folder / f"seed-{number}")
        paths[-1].write_bytes(seed)
    return paths
