"""Small models that between them reach the passes, subgraphs, functions, strings, sequences and trees."""

import numpy as np
from onnx import numpy_helper
from support.encoders import Encoder
from support.graphs import Graph
from support.models import random
from support.quantized import dequantized, integers, quantized_conv, rounded, weights

from server import samples


def with_weights(graph, **shapes):
    model = samples.parse(graph)
    model.graph.initializer.extend(numpy_helper.from_array(abs(random(*s)) / 4, n) for n, s in shapes.items())
    return model


def weighted():
    return with_weights("g (float[N, 2] x) => (float[N, 2] y) { y = MatMul(x, w) }", w=(2, 2)), {
        "x": random(1, 2)
    }


def convolutions():
    graph = """g (float[N, 16, 6, 6] x) => (float[N, 4] y) <float low = {0.0}, float high = {6.0}> {
        c = Conv<pads = [1, 1, 1, 1]>(x, full)
        n = BatchNormalization(c, s, s, s, s)
        r = Relu(n)
        e = Conv(r, point)
        d = Conv<pads = [1, 1, 1, 1], group = 16>(e, depth)
        k = Clip(d, low, high)
        p = Conv(k, point)
        a = Add(p, r)
        m = GlobalAveragePool(a)
        f = Flatten(m)
        y = Gemm(f, last) }"""
    shapes = {
        "full": (16, 16, 3, 3),
        "point": (16, 16, 1, 1),
        "depth": (16, 1, 3, 3),
        "s": (16,),
        "last": (16, 4),
    }
    return with_weights(graph, **shapes), {"x": random(2, 16, 6, 6)}


def transformer():
    graph = """g (float[N, L, 8] x) => (float[N, L, 8] y)
        <int64[4] heads = {0, 0, 2, 4}, float two = {2.0}, float one = {1.0}, float half = {0.5},
         float root = {1.4142135}, float tiny = {0.00001}, int64[1] last = {-1}> {
        p = MatMul(x, w)
        biased = Add(p, bias)
        h = Reshape(biased, heads)
        q = Transpose<perm = [0, 2, 1, 3]>(h)
        k = Transpose<perm = [0, 2, 3, 1]>(h)
        s = MatMul(q, k)
        scaled = Div(s, two)
        weights = Softmax(scaled)
        o = MatMul(weights, q)
        t = Transpose<perm = [0, 2, 1, 3]>(o)
        shape = Shape(x)
        j = Reshape(t, shape)
        a = Div(j, root)
        b = Erf(a)
        c = Add(b, one)
        d = Mul(j, c)
        gelu = Mul(d, half)
        mean = ReduceMean(gelu, last)
        centred = Sub(gelu, mean)
        square = Pow(centred, two)
        variance = ReduceMean(square, last)
        safe = Add(variance, tiny)
        deviation = Sqrt(safe)
        y = Div(centred, deviation) }"""
    return with_weights(graph, w=(8, 8), bias=(8,)), {"x": random(2, 3, 8)}


def quantized():
    graph = """g (float[N, 8] x) => (float[N, 2] y)
        <int8[8, 2] w = {1, 2, 3, 4, 5, 6, 7, 8, -1, -2, -3, -4, -5, -6, -7, -8}, float unit = {0.5}> {
        q, scale, zero = DynamicQuantizeLinear(x)
        p = MatMulInteger(q, w, zero)
        f = Cast<to = 1>(p)
        both = Mul(scale, unit)
        y = Mul(f, both) }"""
    return samples.parse(graph), {"x": random(2, 8)}


def control():
    """Its input `k` has a default, so it is compiled twice."""
    model = samples.parse("""g (float[N] x, int64 n, float k) => (float[M] y) <float k = {2.0}> {
        empty = SequenceEmpty()
        list = Loop(n, "", empty) <body = b (int64 i, bool go, seq(float[N]) before)
                                     => (bool on, seq(float[N]) after) {
            on = Identity(go)
            one = Constant<value_int = 1>()
            early = Less(i, one)
            item = If(early) <then_branch = t () => (float[N] a) { a = local.Twice(x) },
                              else_branch = e () => (float[N] c) { c = Mul(x, k) }>
            after = SequenceInsert(before, item) }>
        y = ConcatFromSequence<axis = 0>(list) }
        <domain: "local", opset_import: ["": 21]> Twice (v) => (w) { w = Add(v, v) }""")
    model.opset_import.add(domain="local", version=1)
    return model, {"x": random(2), "n": np.array(3)}


def strings():
    graph = """g (string[N] x) => (string[N, M] words, bool[N] matches, int64[N] code, float[N] number) {
        twice = StringConcat(x, x)
        words, counts = StringSplit(twice)
        matches = RegexFullMatch<pattern = "[a-z ]+">(x)
        code = ai.onnx.ml.LabelEncoder<keys_strings = ["one two", "é"], values_int64s = [4, 5]>(x)
        text = Cast<to = 8>(counts)
        number = Cast<to = 1>(text) }"""
    return samples.parse(graph), {"x": np.array(["one two", "é"], object)}


def trees():
    model = samples.parse("""g (float[N, 2] x) => (string[N] label, float scores) {
        label, p = ai.onnx.ml.TreeEnsembleClassifier<
            classlabels_strings = ["maybe", "no", "yes"],
            nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
            nodes_featureids = [1, 0, 0], nodes_values = [0.5, 0.0, 0.0],
            nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"],
            nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], class_treeids = [0, 0],
            class_nodeids = [1, 2], class_ids = [0, 2], class_weights = [1.0, 0.75]>(x)
        scores = ai.onnx.ml.ZipMap<classlabels_strings = ["maybe", "no", "yes"]>(p) }""")
    scores = model.graph.output[1].type
    scores.sequence_type.elem_type.CopyFrom(
        samples.map_type(samples.TensorProto.STRING, samples.TensorProto.FLOAT)
    )
    return model, {"x": np.float32([[0, 0], [0, 1]])}


def mixed():
    """What each codec treats in its own way: numbers, strings and a ZipMap."""
    model, feeds = trees()
    words = samples.parse(
        "g (string[N] word) => (string[N] twice) { twice = StringConcat(word, word) }"
    ).graph
    for part in "input", "node", "output":
        getattr(model.graph, part).extend(getattr(words, part))
    return model, feeds | {"word": np.array(["é", "long " * 200], object)}


def finished(g, *outputs):
    g.output(*outputs)
    return g.model(), g.feeds


def classifier():
    """A masked attention, of whose rows only the first is read."""
    g = Encoder("causal")
    return finished(g, g.classify(g.layer(g.embeddings())))


def on_bytes():
    g = Graph()
    x = dequantized(g, g.input(integers(np.uint8, 1, 16, 4, 4)), 1 / 16, np.uint8(101))
    y = quantized_conv(g, x, (16, 16, 3, 3), np.uint8, pads=[1] * 4)
    y = quantized_conv(g, y, (16, 1, 3, 3), np.uint8, pads=[1] * 4, group=16)
    y = rounded(g, g.Add(rounded(g, g.Abs(y), 1 / 16, np.uint8), x), 1 / 16, np.uint8)
    y = rounded(g, g.MaxPool(y, kernel_shape=[4, 4]), 1 / 16, np.uint8)
    return finished(g, rounded(g, g.MatMul(g.Flatten(y), weights(g, (16, 4), axis=1)), 1 / 16, np.uint8))


def narrow_weights():
    """Of 16, 8 and 4 bits. The first is read twice."""
    g = Graph()
    half = g.constant(random(32, 32).astype(np.float16))
    x = g.Gather(g.Cast(half, to=1), g.input(np.array([3, 1])))
    x = g.MatMul(g.MatMul(x, g.Cast(half, to=1)), weights(g, (32, 32), axis=1))
    sizes = {"K": 32, "N": 4, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    return finished(g, g.MatMulNBits(x, integers(np.uint8, 4, 1, 16), random(4, 1), **sizes))


SUBJECTS = [convolutions, transformer, quantized, control, strings, trees]
SUBJECTS += [classifier, on_bytes, narrow_weights]
