"""Tensors in a model: every element type and encoding, sparse ones, and external data."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.models import OnnxdError, assert_same, make_model, random, run_onnxd

NUMBER_TYPES = [
    t for t in TensorProto.DataType.values() if t not in (TensorProto.UNDEFINED, TensorProto.STRING)
]
WEIGHTS = np.arange(6000, dtype=np.float32).reshape(2, -1)


def model_of(*tensors, sparse=()):
    """Its outputs are its initializers."""
    model = make_model([], {}, [t.name for t in tensors] + [t.values.name for t in sparse])
    model.graph.initializer.extend(tensors)
    model.graph.sparse_initializer.extend(sparse)
    return model


def sample(data_type, count):
    dtype = helper.tensor_dtype_to_np_dtype(data_type)
    if "int" in dtype.name or dtype.name == "bool":
        return (np.arange(count) * 0x0123456789ABCDEF - 1).astype(dtype)
    values = random(count) * (1 + 2j if "complex" in dtype.name else 1)
    return (np.abs(values) if "e8m0" in dtype.name else values).astype(dtype)


@pytest.mark.parametrize("raw", [True, False])
def test_every_element_type(raw):
    tensors = []
    for data_type in NUMBER_TYPES:
        for shape in [(), (0, 3), (7,), (3, 1667)]:
            array, name = sample(data_type, int(np.prod(shape))).reshape(shape), f"t{len(tensors)}"
            if raw:
                tensors.append(numpy_helper.from_array(array, name))
            else:
                tensors.append(helper.make_tensor(name, data_type, shape, array.flatten()))
    for actual, tensor in zip(run_onnxd(model_of(*tensors), {}), tensors, strict=True):
        expected = numpy_helper.to_array(tensor)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes(), expected.dtype


def test_any_byte_is_a_proper_bool():
    raw = TensorProto(name="a", data_type=TensorProto.BOOL, dims=[3], raw_data=b"\0\2\xff")
    typed = TensorProto(name="b", data_type=TensorProto.BOOL, dims=[3], int32_data=[0, 256, -1], raw_data=b"")
    assert [x.tobytes() for x in run_onnxd(model_of(raw, typed), {})] == [b"\0\1\1"] * 2


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"dims": [2**40], "raw_data": b"1234"}, "needs 4398046511104 bytes of raw_data, but has 4"),
        ({"dims": [2**40], "float_data": [1]}, "needs 1099511627776 entries in float_data, but has 1"),
        ({"dims": [1], "float_data": [1, 2]}, "but has 2"),
        ({"dims": [1], "int64_data": [1]}, "in float_data or its bytes in raw_data"),
        ({"dims": [2**62, 2**62]}, "4611686018427387904"),
        ({"dims": [-1]}, "-1"),
        ({"dims": [1] * 17, "float_data": [1]}, "rank 17"),
        ({"data_type": 0}, "no data_type"),
        ({"data_type": 200}, "data_type 200"),
        ({"data_type": TensorProto.INT8, "int32_data": [128]}, "128, which is out of range for int8"),
        ({"data_type": TensorProto.UINT32, "uint64_data": [2**32]}, "out of range for uint32"),
        ({"data_type": TensorProto.STRING, "raw_data": b"abc"}, "string_data"),
    ],
)
def test_a_tensor_that_contradicts_itself(fields, cause):
    with pytest.raises(OnnxdError, match=f"tensor 'w': .*{cause}"):
        run_onnxd(model_of(TensorProto(name="w", **{"data_type": TensorProto.FLOAT} | fields)), {})


def sparse(name, values, indices, dims):
    values = numpy_helper.from_array(np.asarray(values), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices, np.int64)), dims)


def test_sparse_tensors_become_dense():
    tensors = [
        sparse("flat", [1.5, 2.5], [1, 5], [2, 3]),
        sparse("coordinates", np.array(["a", "b"], object), [[0, 1], [1, 0]], [2, 2]),
        sparse("nothing", np.zeros(0, np.int8), [], [2]),
    ]
    model = model_of(sparse=tensors)
    model.graph.node.append(helper.make_node("Constant", [], ["attribute"], sparse_value=tensors[0]))
    model.graph.output.add(name="attribute")
    flat, words = np.array([[0, 1.5, 0], [0, 0, 2.5]]), np.array([["", "a"], ["b", ""]], object)
    assert_same(run_onnxd(model, {}), [flat, words, np.zeros(2, np.int8), flat])


@pytest.mark.parametrize(
    "indices, dims, cause",
    [
        ([6], [2, 3], "index 6 is outside"),
        ([-1], [2, 3], "index -1 is outside"),
        ([[0, 3]], [2, 3], "index 3 is outside"),
        ([0, 1], [2, 3], "do not place 1 values"),
    ],
)
def test_bad_sparse_tensors(indices, dims, cause):
    with pytest.raises(OnnxdError, match=f"tensor 'w': .*{cause}"):
        run_onnxd(model_of(sparse=[sparse("w", [1.0], indices, dims)]), {})


def external(name, shape, **entries):
    tensor = TensorProto(
        name=name, data_type=TensorProto.FLOAT, dims=shape, data_location=TensorProto.EXTERNAL
    )
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def write_model(path, **entries):
    return write(path, model_of(external("w", WEIGHTS.shape, **entries)).SerializeToString())


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_as_the_onnx_package_saves_it(tmp_path, one_file):
    arrays = {"a": WEIGHTS, "b": sample(TensorProto.INT4, 9), "c": np.zeros((0, 2), np.float32)}
    model = model_of(*(numpy_helper.from_array(array, name) for name, array in arrays.items()))
    model.graph.node.append(
        helper.make_node("Constant", [], ["d"], value=numpy_helper.from_array(-WEIGHTS, "v"))
    )
    model.graph.output.add(name="d")
    options = {"all_tensors_to_one_file": one_file, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, **options)
    assert (tmp_path / "model.onnx").stat().st_size < 2000
    assert_same(run_onnxd(tmp_path / "model.onnx", {}), [*arrays.values(), -WEIGHTS])


def test_external_data_in_a_subfolder_by_a_relative_path(tmp_path, monkeypatch):
    write(tmp_path / "data" / "w", b"pad" + WEIGHTS.tobytes() + b"more")
    write_model(tmp_path / "model.onnx", location="./data/w", offset=3, checksum="00")
    monkeypatch.chdir(tmp_path)
    assert_same(run_onnxd("model.onnx", {}), [WEIGHTS])


def test_the_links_of_a_hugging_face_cache(tmp_path):
    write_model(tmp_path / "blobs" / "aa", location="model.onnx_data")
    write(tmp_path / "blobs" / "bb", WEIGHTS.tobytes())
    snapshot = tmp_path / "snapshots" / "main" / "onnx"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/aa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bb")
    assert_same(run_onnxd(snapshot / "model.onnx", {}), [WEIGHTS])


def test_a_linked_model_finds_the_data_beside_its_target(tmp_path):
    write(tmp_path / "store" / "w", WEIGHTS.tobytes())
    (tmp_path / "model.onnx").symlink_to(write_model(tmp_path / "store" / "model.onnx", location="w"))
    assert_same(run_onnxd(tmp_path / "model.onnx", {}), [WEIGHTS])


@pytest.mark.parametrize(
    "entries, cause",
    [
        ({"location": "../model-other/w"}, "inside the model's folder"),
        ({"location": "out/../../model-other/w"}, "inside the model's folder"),
        ({"location": "{root}/model-other/w"}, "inside the model's folder"),
        ({"location": "link"}, "inside the model's folder"),
        ({"location": "out/w"}, "inside the model's folder"),
        ({"location": "w\0x"}, "contains a NUL"),
        ({"location": "absent"}, "'absent': No such file"),
        ({"location": "pipe"}, "is a pipe"),
        ({"location": "pointer"}, "git lfs pull"),
        ({"offset": 0}, "no location"),
        ({"location": "w", "offset": 1}, "cut short"),
        ({"location": "w", "offset": 2**63 - 1}, "cut short"),
        ({"location": "w", "offset": -4}, "not a number of bytes"),
        ({"location": "w", "length": 8}, "the length is 8"),
    ],
)
def test_bad_external_data(tmp_path, entries, cause):
    folder, outside = tmp_path / "model", write(tmp_path / "model-other" / "w", WEIGHTS.tobytes())
    write(folder / "w", WEIGHTS.tobytes())
    write(folder / "pointer", b"version https://git-lfs.github.com/spec/v1\n")
    (folder / "link").symlink_to(outside)
    (folder / "out").symlink_to(outside.parent)
    os.mkfifo(folder / "pipe")
    entries = {key: str(value).format(root=tmp_path) for key, value in entries.items()}
    with pytest.raises(OnnxdError, match=f"tensor 'w': .*{cause}"):
        run_onnxd(write_model(folder / "model.onnx", **entries), {})


def test_external_data_at_an_offset_above_4_gib(tmp_path):
    with open(tmp_path / "w", "wb") as file:
        file.seek(2**32 + 4)
        file.write(WEIGHTS.tobytes())
    assert_same(
        run_onnxd(write_model(tmp_path / "model.onnx", location="w", offset=2**32 + 4), {}), [WEIGHTS]
    )


@pytest.mark.slow
def test_a_tensor_above_2_gib(tmp_path):
    rows, width = 2**19 + 1000, 1024
    picked, expected = np.array([0, 2**19 - 1, rows - 1]), random(3, width)
    with open(tmp_path / "w", "wb") as file:
        for row, values in zip(picked, expected, strict=True):
            file.seek(row * width * 4)
            file.write(values.tobytes())
    model = make_model([helper.make_node("Gather", ["w", "i"], ["y"])], {"i": picked}, ["y"])
    model.graph.initializer.append(external("w", [rows, width], location="w"))
    assert_same(
        run_onnxd(write(tmp_path / "model.onnx", model.SerializeToString()), {"i": picked}), [expected]
    )
