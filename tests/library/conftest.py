import subprocess

import pytest
from support.checkout import ENVIRONMENT, SANITIZE
from support.paths import ROOT


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    command = ["make", "-C", ROOT, "install-library", f"PREFIX={folder}", f"SANITIZE={SANITIZE}"]
    subprocess.run(command, env=ENVIRONMENT, check=True)
    return folder
