"""The limits on external data, from both sides."""

import os

import numpy as np
import pytest
from limits.test_model_files import cap_on_memory_and_time  # noqa: F401
from onnx import TensorProto
from onnx.helper import make_node
from support.models import OnnxdError, assert_same, make_model, run_command, run_onnxd

W = np.float32([1, -2])
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "w").write_bytes(W.tobytes())
    return tmp_path


def save(folder, locations, count=W.size, entries=()):
    """A tensor at each location. The output is the last, negated."""
    model = make_model([make_node("Neg", [f"w{len(locations) - 1}"], ["y"])], {}, ["y"])
    for i, location in enumerate(locations):
        weights = model.graph.initializer.add(
            name=f"w{i}", data_type=TensorProto.FLOAT, dims=[count], data_location=TensorProto.EXTERNAL
        )
        for key, value in [*entries, ("location", location)]:
            weights.external_data.add(key=key, value=value)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def assert_served(path):
    assert_same(run_onnxd(path, {}), [-W])


def assert_refused(path, cause):
    with pytest.raises(OnnxdError, match=cause):
        run_command("inspect", path)


def test_length_of_a_location(folder):
    """With the model's folder before it, it must be a path that Linux takes."""
    longest = 4095 - len(f"{folder}/")
    assert_served(save(folder, [".".ljust(longest - 1, "/") + "w"]))
    assert_refused(save(folder, [".".ljust(longest, "/") + "w"]), "name too long")
    assert_refused(save(folder, ["w" * 2**20]), "longer than 4095 bytes")


def test_entries_that_are_not_known_are_passed_over(folder):
    assert_served(save(folder, ["w"], entries=[("checksum", "0" * 5000), *[("a", "b")] * 100_000]))


def test_any_number_of_locations(folder):
    spellings = [f"{i:017b}".replace("0", "./").replace("1", ".//") + "w" for i in range(70_000)]
    assert_served(save(folder, spellings))


def test_number_of_links(tmp_path):
    folder = tmp_path.resolve()
    (folder / "0").write_bytes(W.tobytes())
    for i in range(41):
        (folder / str(i + 1)).symlink_to(str(i))
    assert_served(save(folder, ["40"]))
    assert_refused(save(folder, ["41"]), "levels of symbolic links")


@pytest.mark.parametrize("size", [2 * MEMORY, 2**26], ids=["one tensor", "many on the same bytes"])
def test_more_than_the_machines_memory_is_refused_unread(folder, size):
    os.truncate(folder / "w", size)
    assert_refused(save(folder, ["w"] * (MEMORY // size + 1), size // 4), "'w0'.*MiB of memory that there is")


def test_tensors_may_lie_on_the_same_bytes(folder):
    os.truncate(folder / "w", 2**24)
    assert_same(run_onnxd(save(folder, ["w"] * 4, 2**22), {})[0][:2], -W)
