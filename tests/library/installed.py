"""Commands that find an installed libonnxd through pkg-config."""

import os
import re
import subprocess

from support.checkout import SANITIZE

SANITIZER = {"address": "-fsanitize=address,undefined", "thread": "-fsanitize=thread", "": ""}[SANITIZE]
STRICT = "-Wall -Wextra -Wshadow -Werror -pedantic"


def shell(prefix, command, cwd=None, status=0):
    paths = {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    command = re.sub(r"^(cc|c\+\+) ", rf"\1 {STRICT} {SANITIZER} ", command)
    done = subprocess.run(
        command, shell=True, cwd=cwd or prefix, env=os.environ | paths, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (status, ""), done.stdout
    return done.stdout
