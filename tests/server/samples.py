"""Small models whose answers are known without running anything."""

import numpy as np
import onnx
import onnx.parser
from onnx import TensorProto, helper

ELEMENT_TYPES = {name.lower(): number for name, number in TensorProto.DataType.items() if number}
FOREVER = 10**15  # iterations of `spin`, which then ends only when it is stopped
CHAIN_LENGTH = 600


def parse(graph):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 3]> {graph}')


def put(path, model):
    """Writes the file in one step, as a careful deployment would."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{path.name}")
    hidden.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    return hidden.replace(path)


def plus(amount):
    return parse(f"g (float[N, 2] x) => (float[N, 2] y) <float c = {{{float(amount)}}}> {{ y = Add(x, c) }}")


def heavy_plus(amount, megabytes):
    """As `plus`, with weights that stay resident."""
    model = parse("""g (float[N, 2] x) => (float[N, 2] y) {
        index = Cast<to = 7>(x)
        c = Gather(table, index)
        y = Add(x, c) }""")
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(np.full(megabytes << 18, amount, np.float32), "table")
    )
    return model


def echo(value_type):
    """Its output is its input, with no node between them, so that it exists for every type."""
    port = helper.make_value_info("x", value_type)
    return helper.make_model(
        helper.make_graph([], "g", [port], [port]), opset_imports=[helper.make_opsetid("", 21)]
    )


def tensor_type(element):
    return helper.make_tensor_type_proto(element, None)


def map_type(key, element):
    return helper.make_map_type_proto(key, helper.make_tensor_type_proto(element, []))


def spin():
    return parse("""g (int64 n) => (float y) <float zero = {0.0}> {
        y = Loop(n, "", zero) <body = b (int64 i, bool go, float sum) => (bool on, float next) {
            one = Constant<value_float = 1.0>()
            on = Identity(go)
            next = Add(sum, one) }> }""")


def chain():
    """A high power of each matrix, and a look-up. It keeps rows apart; a large matrix takes teraflops."""
    products = "\n".join(f"p{i + 1} = MatMul(p{i}, p0)" for i in range(CHAIN_LENGTH))
    return parse(f"""g (float[N, L, L] p0, int64[N] index) => (float[N, L, L] p{CHAIN_LENGTH}, float[N] found)
        <float[3] table = {{10.0, 20.0, 30.0}}> {{ {products}
        found = Gather(table, index) }}""")


def all_models():
    float_maps = helper.make_sequence_type_proto(map_type(TensorProto.INT64, TensorProto.FLOAT))
    zipmap = parse("""g (float[N, 2] x) => (int64[N] label, float scores) {
        label = ArgMax<axis = 1, keepdims = 0>(x)
        scores = ai.onnx.ml.ZipMap<classlabels_int64s = [7, 9]>(x) }""")
    zipmap.graph.output[1].type.CopyFrom(float_maps)
    return {f"echo_{name}": echo(tensor_type(number)) for name, number in ELEMENT_TYPES.items()} | {
        "plus": plus(1),
        'odd "name"\\é': plus(2),
        "zipmap": zipmap,
        "spin": spin(),
        "sequence": echo(helper.make_sequence_type_proto(tensor_type(TensorProto.INT32))),
        "map": echo(map_type(TensorProto.STRING, TensorProto.FLOAT)),
        "maps": echo(float_maps),
        "optional": echo(helper.make_optional_type_proto(tensor_type(TensorProto.FLOAT))),
        "optional_int": echo(helper.make_optional_type_proto(tensor_type(TensorProto.INT64))),
        "optional_floats": echo(
            helper.make_optional_type_proto(helper.make_sequence_type_proto(tensor_type(TensorProto.FLOAT)))
        ),
        "people": parse("""g (int64[N, 1] age, float[N, 2] place) => (int64[N, 1] twice, float[N, 2] minus) {
            twice = Add(age, age)
            minus = Neg(place) }"""),
        "scaled": parse("g (float[N] x, float k) => (float[N] y) <float k = {2.0}> { y = Mul(x, k) }"),
        "total": parse("g (float[N] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }"),
        "blob": parse("g (string[N] x) => (string[N] y_bytes) { y_bytes = Identity(x) }"),
        "lookup": parse("""g (int64[N] i) => (float[N] y, int64[N] same) <float[2] t = {5.0, 6.0}> {
            [pick] y = Gather(t, i)
            same = Identity(i) }"""),
        "zeros": parse("g (int64[R] shape) => (float[] y) { y = ConstantOfShape(shape) }"),
    }


def error_of(reply, status=400):
    assert reply.status == status, (reply.status, reply.body[:500])
    assert reply.headers["Content-Type"] == "application/json"
    return reply.json()["error"]
