"""The sweeps of test_daemon_allocations.py, over each task's folder, its requests and the commands."""

import subprocess

import pytest
from allocation.failing import FAILING_BINARY
from allocation.sweeping import RELOAD, assert_ended_cleanly, attempt, reload, sweep, sweeps
from soak.errands import ERRANDS, PEOPLE, PHOTO, WRITERS, assert_same_reply
from support.daemon import PATIENCE, clean_environment
from support.task_folders import write_files
from text.tokenizer_cases import GENERATED

SHADOWED = "shares", "shadowed"
FIRST_ERRANDS = {errand.model: errand for errand in reversed(ERRANDS.values())}


class Stage:
    """Moves an errand's model in and out of the repository, so that each attempt finds no cache filled."""

    def __init__(self, errand, root, allocator, caller):
        self.errand, self.allocator, self.caller = errand, allocator, caller
        self.inside, self.outside = root / errand.model, root.with_name(errand.model)
        WRITERS[errand.model](self.outside)
        self.load()
        self.expected = self.answer()
        self.unload()

    def move_in(self):
        self.outside.rename(self.inside)

    def load(self):
        self.move_in()
        reload(self.caller)

    def unload(self):
        self.inside.rename(self.outside)
        reload(self.caller)

    def answer(self):
        answer = self.caller.send(self.errand.message)
        assert answer.status == 200, answer
        return answer.body

    def ask(self, refusals=()):
        if answer := attempt(self.caller, self.errand.message, refusals):
            assert_same_reply(answer.body, self.expected)
        if self.errand.model in SHADOWED:
            self.allocator.await_quiet()

    def ask_again_and_unload(self):
        reload(self.caller)
        assert_same_reply(self.answer(), self.expected)
        self.unload()


@sweeps(WRITERS, ("triton", "once"))
def test_loading_a_folder(root, daemon, allocator, caller, case):
    stage = Stage(FIRST_ERRANDS[case], root, allocator, caller)

    def ask_and_recover():
        """What was loaded in part must not answer wrongly."""
        stage.ask(refusals=[404])
        stage.ask_again_and_unload()

    sweep(daemon, allocator, lambda: attempt(caller, RELOAD), ask_and_recover, stage.move_in)


@pytest.mark.parametrize("flags", [["--lazy-load"]], ids=["lazy"])
@sweeps(["labels", "a share"])
def test_a_request_that_loads_its_model(root, daemon, allocator, caller, case):
    stage = Stage(ERRANDS[case], root, allocator, caller)
    sweep(daemon, allocator, stage.ask, stage.ask_again_and_unload, stage.load)


@sweeps(
    ERRANDS, ("TEI's ranking", "once"), ("JSON Lines", "once"), ("JPEG", "for good"), ("a stream", "once")
)
def test_a_first_request(root, daemon, allocator, caller, case):
    stage = Stage(ERRANDS[case], root, allocator, caller)
    sweep(daemon, allocator, stage.ask, stage.ask_again_and_unload, stage.load)


@sweeps(["a stream"])
def test_a_request_that_reuses_pages(root, daemon, allocator, caller, case):
    stage = Stage(ERRANDS[case], root, allocator, caller)
    sweep(daemon, allocator, stage.ask, stage.ask_again_and_unload, lambda: (stage.load(), stage.answer()))


TOKENIZERS = ["llama2", "llama3", "added", "unigram", "normalizer-NFKC"]
MATERIAL = {
    "people.csv": f"{PEOPLE}five;6;bad\n".encode(),
    "texts.jsonl": b'{"id": 1, "text": "a cat"}\n{"id": 2, "text": "Rome"}\n',
    "photos/a.jpg": PHOTO["JPEG"],
    "photos/more/b.png": PHOTO["PNG"],
    "texts.json": {"instances": ["a cat"]},
} | {f"{name}/tokenizer.json": GENERATED[name] for name in TOKENIZERS}
COMMANDS = [
    "score people people.csv --threads 1 --output out/a.csv --rejects out/bad.csv",
    "score tagger texts.jsonl --threads 1 --output out/a.jsonl --rejects out/bad.jsonl",
    "score kinds photos --threads 1 --output out/a.csv",
    "run moods --json texts.json --threads 1",
    *(f"tokenize {name} Thé-tea,12<s>" for name in TOKENIZERS),
]


@sweeps(COMMANDS, (COMMANDS[0], "once"))
def test_a_command_writes_all_or_nothing(tmp_path, allocator, case):
    write_files(tmp_path, MATERIAL)
    (tmp_path / "out").mkdir()
    if (model := case.split()[1]) in WRITERS:
        WRITERS[model](tmp_path / model)

    def results():
        allocator.counters.live_blocks = 0
        done = subprocess.run(
            [FAILING_BINARY, *case.split()],
            capture_output=True,
            cwd=tmp_path,
            env=clean_environment(**allocator.env),
            timeout=PATIENCE,
        )
        assert_ended_cleanly(done.returncode, done.stderr.decode())
        files = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
        for path in files:
            path.unlink()
        assert done.returncode == 0 or not files
        return None if done.returncode else (done.stdout, files)

    expected, kept_blocks = results(), allocator.counters.live_blocks
    assert expected
    for failing in allocator.each_allocation():
        with failing:
            assert results() in (None, expected)
            assert allocator.counters.live_blocks <= kept_blocks
