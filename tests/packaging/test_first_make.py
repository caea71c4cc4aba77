"""Plain `make` on a machine that lacks the build packages."""

import os
import subprocess

from support.paths import ROOT


def test_make_names_the_command_that_installs_what_is_missing(tmp_path):
    environment = {"PATH": os.environ["PATH"], "PKG_CONFIG_LIBDIR": str(tmp_path)}
    command = ["make", f"BUILD={tmp_path}/build"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode != 0 and "openblas" in done.stderr
    assert done.stderr.count("config/setup/install-packages config/setup/packages.txt") == 1
    assert "Installing" not in done.stdout and not list(tmp_path.rglob("*.o"))
