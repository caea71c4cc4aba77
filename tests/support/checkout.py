"""A temporary copy of the checkout with its objects, so that make compiles only what a test changes."""

import os
import shutil
import subprocess

from support.paths import BINARY, CACHE, ROOT

BUILD = BINARY.parent.relative_to(ROOT)
SANITIZE = BUILD.name if BUILD.name in ("address", "thread") else ""
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))}


def copy_checkout(folder):
    ignored = shutil.ignore_patterns(".git", ".*cache", "build", "__pycache__")
    shutil.copytree(ROOT, folder, ignore=ignored, dirs_exist_ok=True)
    for part in "obj", "generated":
        shutil.copytree(ROOT / BUILD / part, folder / BUILD / part)
    (folder / ".cache").symlink_to(CACHE)
    return folder


def make(folder, *arguments):
    command = ["make", "-C", folder, f"BUILD={BUILD}", f"SANITIZE={SANITIZE}", "--assume-old=test-setup"]
    subprocess.run([*command, *arguments], env=ENVIRONMENT, check=True)
