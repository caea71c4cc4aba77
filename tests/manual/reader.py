"""Follows a page in one shell, as its reader does. Every line runs as printed, but on the test's own port,
unless the test names it with a reason."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from support.daemon import PATIENCE, clean_environment
from support.hub import HUB
from support.paths import BINARY, ROOT

from manual.pages import form_of, is_shown, steps_of

# `wait` gives the daemon's exit status, so a crash or a sanitizer's report fails the page.
PRELUDE = "stop_daemons() { for job in $(jobs -p); do kill $job; wait $job; done; }\n"
STARTS_DAEMON = re.compile(r"^(?=onnxd serve )", re.M)


@dataclass(frozen=True)
class Instead:
    """Of the lines that begin with `start`, the shell runs `command`."""

    start: str
    reason: str
    command: str = ":"


@dataclass(frozen=True)
class StandIn:
    """A folder that `write` fills with a toy. Answers that come from it must have the form that is shown."""

    name: str
    write: Callable[[Path], object]


@contextmanager
def reserved_port():
    """Bound but not listening: the daemon can take it at any time, and no other test is given it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def script_of(steps, insteads, outputs):
    """Step N prints into the file `outputs`/N. The last daemon is stopped before the next starts."""
    script, used = PRELUDE, set()
    for number, step in enumerate(steps):
        code = step.code
        for instead in insteads:
            code, count = re.subn(rf"^{re.escape(instead.start)}.*", instead.command, code, flags=re.M)
            used |= {instead} if count else set()
        assert step.language in ("sh", "python"), f"nothing runs this block:\n{code}"
        if step.language == "python":
            code = f"{shlex.join([sys.executable, '-c', code])}\n"
        else:
            code = STARTS_DAEMON.sub("stop_daemons\n", code)
        script += f"{{\n{code}}} >{outputs}/{number}\n"
    assert used == set(insteads), f"the page has no line for {set(insteads) - used}"
    return script + "stop_daemons\n"


def run_script(script, folder, scratch):
    (scratch / ".curlrc").write_text("silent\nshow-error\nfail-with-body\n")
    path = os.pathsep.join([str(BINARY.parent), str(Path(sys.executable).parent), os.environ["PATH"]])
    with reserved_port() as port, (scratch / "log").open("w") as log:
        environment = clean_environment(PATH=path, ONNXD_PORT=port, CURL_HOME=scratch, HF_HUB_CACHE=HUB)
        command = ["bash", "-exo", "pipefail", "-c", script.replace(":8501", f":{port}")]
        shell = subprocess.Popen(command, cwd=folder, env=environment, stderr=log, start_new_session=True)
        with suppress(subprocess.TimeoutExpired):
            shell.wait(3 * PATIENCE)  # an export takes minutes
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert shell.wait() == 0, (scratch / "log").read_text(errors="replace")[-8000:]


def follow_steps(steps, folder, *exceptions):
    """Holds each step to the answer that it shows, and returns all that was printed."""
    stand_ins = [each for each in exceptions if isinstance(each, StandIn)]
    for stand_in in stand_ins:
        stand_in.write(folder / stand_in.name)
    with tempfile.TemporaryDirectory() as scratch:
        insteads = [each for each in exceptions if isinstance(each, Instead)]
        run_script(script_of(steps, insteads, scratch), folder, Path(scratch))
        outputs = [Path(scratch, str(number)).read_text() for number in range(len(steps))]
    for step, printed in zip(steps, outputs, strict=True):
        is_toy = any(stand_in.name in step.code for stand_in in stand_ins)
        shown = form_of(step.shown) if is_toy else step.shown
        assert not shown or is_shown(shown, printed), f"{step.code}shows\n{step.shown}but prints\n{printed}"
    return "".join(outputs)


def follow(page, folder, *exceptions):
    return follow_steps(steps_of((ROOT / page).read_text()), folder, *exceptions)
