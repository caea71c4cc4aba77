"""A few seconds of `make soak`."""

import pytest

from soak.pressure import press
from soak.questions import Questions
from soak.rounds import soaking
from soak.streams import StreamSoak, start_daemon


@pytest.mark.concurrency
def test_a_short_soak():
    with soaking(Questions(transformers=False)) as soak:
        while soak.counts["answers checked"] < 1000:
            soak.run_round(seconds=1, cores=8)
        press(soak)


@pytest.mark.concurrency
def test_a_short_soak_of_streams(tmp_path):
    with start_daemon(tmp_path) as daemon:
        soak = StreamSoak(tmp_path, daemon, seed=0)
        while min(soak.counts[outcome] for outcome in ("whole", "streamed", "left late", "refused")) < 5:
            soak.run_round(seconds=1)
