"""A few seconds of `make soak`."""

import pytest

from soak.pressure import press
from soak.questions import Questions
from soak.rounds import soaking


@pytest.mark.concurrency
def test_a_short_soak():
    with soaking(Questions(transformers=False)) as soak:
        while soak.counts["answers checked"] < 1000:
            soak.run_round(seconds=1, cores=8)
        press(soak)
