"""What users stored for a release gets the answers that it gave. record.py took them from that release."""

import json

import pytest

from releases.replay import RELEASES, ask, serving


def as_far_as(then, now):
    """`now` without the members that objects have gained."""
    if isinstance(then, dict) and isinstance(now, dict):
        return {name: as_far_as(then[name], now[name]) for name in then if name in now}
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(as_far_as, then, now))
    return now


@pytest.mark.parametrize("config", ["config.json", "single.json"])
@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_the_stored_repository_gets_the_same_answers(release, config):
    records = map(json.loads, (release / "answers.jsonl").read_text().splitlines())
    pairs = [(record["request"], record["reply"]) for record in records if record["config"] == config]
    with serving(release, config) as caller:
        replies = [(request["path"], then, as_far_as(then, ask(caller, request))) for request, then in pairs]
    changes = [f"{path}\n  was {then}\n  is  {now}" for path, then, now in replies if then != now]
    assert replies and not changes, "\n".join(changes)
