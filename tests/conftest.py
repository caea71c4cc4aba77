import zlib

import numpy as np
import packaging  # noqa: F401 (before pytest gives the name to tests/packaging)
import pytest
from support import models


@pytest.fixture(autouse=True)
def seed_by_test_name(request):
    """A test draws the same random numbers whichever tests ran before it."""
    models.RNG.bit_generator.state = np.random.PCG64(zlib.crc32(request.node.name.encode())).state
