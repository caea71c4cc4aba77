import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.batches import Batch
from support.models import RNG, OnnxdError, machine_isas, random, run_ort, run_reference

HEADS, SIZE, HIDDEN = 4, 16, 64


def ints(*values):
    return np.array(values, np.int32)


def keep_mask(*shape):
    mask = (RNG.random(shape) > 0.3).astype(np.int32)
    mask[..., 0] = 1
    return mask


@pytest.mark.parametrize("isa", machine_isas())
def test_long_sequences(isa):
    batch = Batch(opset=25)
    q, k, v = random(2, 4, 70, 24), random(2, 2, 131, 24), random(2, 2, 131, 19)
    hiding = random(70, 140) > 0
    hiding[3] = False
    batch.add("Attention", [q, k, v])
    batch.add(
        "Attention", [q, k, v, hiding, k[:, :, :9], v[:, :, :9]], 4, qk_matmul_output_mode=3, softcap=2.0
    )
    batch.add("Attention", [q, k, v, random(4, 70, 131), None, None, np.array([50, 131])], is_causal=1)
    batch.add("Attention", [q, k, v], left_window_size=5, right_window_size=2**63 - 1)
    batch.check(run_reference, ["--isa", isa, "--threads", 2])


def test_double_keeps_its_precision():
    batch = Batch()
    batch.add("Attention", [random(2, 2, 5, 5, dtype=np.float64) for _ in range(4)], is_causal=1)
    batch.check(run_reference, rtol=1e-12, atol=1e-14)


def test_no_keys_and_no_queries():
    batch = Batch()
    batch.add("Attention", [random(1, 2, 3, 4), random(1, 2, 0, 4), random(1, 2, 0, 5)])
    batch.add("Attention", [random(1, 2, 0, 4), k := random(1, 2, 3, 4), k], outputs=2)
    batch.check([np.zeros((1, 2, 3, 5), np.float32), np.zeros((1, 2, 0, 4), np.float32), k])


def test_merged_projection():
    batch = Batch()
    x, weights, bias = random(2, 5, 12), random(12, 3 * HIDDEN) / 4, random(3 * HIDDEN)
    for rows, causal in itertools.product((0, 3), (0, 1)):
        past, keys = random(2, 2, HEADS, rows, SIZE) if rows else None, rows + 5
        masks = [None, ints(3, keys), keep_mask(2, keys), keep_mask(2, 5, keys), np.ones((2, 1), np.int32)]
        for mask in masks + ([] if causal else [ints(4, keys, 1, 2)]):
            inputs = [x, weights, bias, mask, past, None if rows else random(1, HEADS, 5, keys)]
            batch.add("ms.Attention", inputs, 2, constant=[1, 2], num_heads=HEADS, unidirectional=causal)
        parameters = [np.float32(0.02), np.float32(0.003), keep_mask(2, keys), np.uint8(120), np.uint8(131)]
        operands = [RNG.integers(0, 256, shape, np.uint8) for shape in (x.shape, weights.shape)]
        batch.add(
            "ms.QAttention", [*operands, bias, *parameters, past], 2, num_heads=HEADS, unidirectional=causal
        )
    attributes = {"qkv_hidden_sizes": [48, 48, 96], "scale": 0.1, "mask_filter_value": -2.0}
    batch.add("ms.Attention", [x, weights, bias, keep_mask(2, 5)], num_heads=HEADS, **attributes)
    batch.check()


def test_square_mask_is_cut_to_the_current_rows():
    square, direct = Batch(), Batch()
    x, weights, past = random(2, 5, 12), random(12, 3 * HIDDEN), random(2, 2, HEADS, 3, SIZE)
    mask = keep_mask(2, 1, 10, 10)
    for batch, form in ((square, mask), (direct, mask[:, 0, 3:8, :8])):
        batch.add("ms.Attention", [x, weights / 4, weights[0], form, past], 2, num_heads=HEADS)
    square.check(run_ort(direct.model(), direct.feeds))


def test_multi_head():
    batch = Batch()
    q, k, v, bias = random(2, 5, HIDDEN), random(2, 5, HIDDEN), random(2, 5, HIDDEN), random(3 * HIDDEN)
    past = [random(2, HEADS, 3, SIZE), random(2, HEADS, 3, SIZE)]
    for mask, causal in itertools.product((None, ints(6, 8), keep_mask(2, 8), keep_mask(2, 5, 8)), (0, 1)):
        inputs = [q, k, v, bias, mask, random(2, 1, 5, 8), *past]
        batch.add("ms.MultiHeadAttention", inputs, 3 if causal else 4, num_heads=HEADS, unidirectional=causal)
        batch.outputs[-1] = helper.make_tensor_value_info(batch.outputs[-1], TensorProto.FLOAT, None)
    batch.add(
        "ms.MultiHeadAttention", [q, random(2, 7, HIDDEN), random(2, 7, 32)], num_heads=HEADS, scale=0.1
    )
    batch.add("ms.MultiHeadAttention", [q, *past, bias], num_heads=HEADS)
    batch.add(
        "ms.MultiHeadAttention", [q[:, :1], k[:, :1], v[:, :1], None, None, None, *past], 3, num_heads=HEADS
    )
    batch.check()


def test_packed_heads_equal_separate_ones():
    batch = Batch()
    packed = random(2, 5, HEADS, 3, SIZE)
    q, k, v = (packed[:, :, :, i].reshape(2, 5, HIDDEN) for i in range(3))
    for inputs in ([q, k, v], [packed], [q, packed[:, :, :, 1:]]):
        batch.add("ms.MultiHeadAttention", inputs, num_heads=HEADS)
    separate, *others = batch.run()
    for other in others:
        np.testing.assert_allclose(other, separate, atol=1e-6)


def group_inputs(rows, past_rows, lengths, packed=False):
    qkv = [random(len(lengths), rows, width) for width in (HIDDEN, HIDDEN // 2, HIDDEN // 2)]
    past = [random(len(lengths), 2, past_rows, SIZE) if past_rows else None for _ in range(2)]
    qkv = [np.concatenate(qkv, -1), None, None] if packed else qkv
    return [*qkv, *past, ints(*lengths) - 1, np.int32(max(lengths))]


@pytest.mark.parametrize(
    ("rows", "past_rows", "lengths"), [(5, 0, [5, 5]), (1, 6, [7, 4]), (1, 12, [7, 4]), (3, 6, [9])]
)
def test_group_query(rows, past_rows, lengths):
    batch = Batch()
    tables, count = [random(12, SIZE // 2), random(12, SIZE // 2)], len(lengths)
    variants = [
        ([], {"scale": 0.2}),
        ([], {"local_window_size": 3, "softcap": 1.5}),
        ([], {"local_window_size": 0}),
        ([], {"local_window_size": -2}),
        ([], {"smooth_softmax": 1}),
        ([], {"causal": 0}),
        (tables, {"do_rotary": 1}),
        ([*tables, RNG.integers(0, 12, (count, rows))], {"do_rotary": 1, "rotary_interleaved": 1}),
        ([None] * 3 + [random(1, HEADS, rows, max(lengths)), random(HEADS)], {}),
        ([], {"qk_output": 2}),
    ]
    for (more, attributes), packed in itertools.product(variants, (False, True)):
        inputs = group_inputs(rows, past_rows, lengths, packed) + more
        outputs = 4 if "qk_output" in attributes else 3
        batch.add("ms.GroupQueryAttention", inputs, outputs, num_heads=HEADS, kv_num_heads=2, **attributes)
    batch.check()


@pytest.mark.parametrize(
    ("rows", "past_rows", "lengths"), [(5, 5, [5, 5]), (1, 7, [7, 4]), (1, 12, [7, 4]), (3, 9, [9])]
)
def test_group_query_on_the_cache_of_another_layer(rows, past_rows, lengths):
    batch = Batch()
    q, k, v, *rest = group_inputs(rows, past_rows, lengths)
    tables = [random(12, SIZE // 2), random(12, SIZE // 2)]
    for more, attributes in [([], {}), ([], {"local_window_size": 3}), (tables, {"do_rotary": 1})]:
        inputs = [q, k[:, :0], v[:, :0], *rest, *more]
        batch.add("ms.GroupQueryAttention", inputs, 3, num_heads=HEADS, kv_num_heads=2, **attributes)
    batch.check()


def test_group_query_norms_and_padded_chunks_equal_their_plain_forms():
    heads = {"num_heads": HEADS, "kv_num_heads": 2}
    q, k, v, *rest = group_inputs(4, 8, [7])
    weights = [random(SIZE), random(SIZE)]

    def normalized(x, weight):
        split = x.reshape(1, 4, -1, SIZE)
        return (split / np.sqrt((split**2).mean(-1, keepdims=True) + 1e-6) * weight).reshape(x.shape)

    batch = Batch()
    batch.add("ms.GroupQueryAttention", [q, k, v, *rest, *[None] * 7, *weights, ints(2)], 3, **heads)
    valid = [x[:, :2] for x in (normalized(q, weights[0]), normalized(k, weights[1]), v)]
    batch.add("ms.GroupQueryAttention", valid + rest, 3, **heads)
    outputs = batch.run()
    for actual, expected in zip([outputs[0][:, :2], *outputs[1:3]], outputs[3:], strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_contrib_rotary():
    batch = Batch()
    inputs = (random(2, 5, HIDDEN), random(2, HEADS, 5, SIZE))
    for x, positions, interleaved in itertools.product(
        inputs, (np.array([3]), RNG.integers(0, 9, (2, 5))), (0, 1)
    ):
        batch.add("ms.RotaryEmbedding", [x, positions, random(9, 8), random(9, 8)], interleaved=interleaved)
        partial = {"num_heads": HEADS, "rotary_embedding_dim": 6, "interleaved": interleaved}
        batch.add("ms.RotaryEmbedding", [x, positions, random(9, 3), random(9, 3)], **partial)
    batch.check()


def test_long_recurrences():
    batch = Batch(opset=29)
    qkv = [random(2, 150, width) / 5 for width in (4 * 20, 2 * 20, 2 * 35)]
    gates = [-abs(random(2, 150, 2 * 20)), abs(random(2, 150, 2)) / 3]
    batch.add("LinearAttention", [*qkv, random(2, 2, 20, 35), *gates], 2, q_num_heads=4, kv_num_heads=2)
    inputs = [random(2, 9, 70), random(9, 1, 4), random(9), random(2, 9, 6)]
    batch.add("CausalConvWithState", inputs, 2, dilation=2, activation="silu")
    batch.check(run_reference)


X = random(1, 2, 3, 4)
GROUPS = {"num_heads": HEADS, "kv_num_heads": 2}
MERGED = [random(1, 3, 4), random(4, 12), random(12)]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Attention", [X, X, X[:, :, :2]], {}, "do not agree"),
        ("Attention", [X, X, X, random(3, 4)], {}, r"attn_mask is \[3, 4\]"),
        ("Attention", [X, X, X, None, None, None, np.array([9])], {}, "nonpad_kv_seqlen 9"),
        ("Attention", [X[0], X[0], X[0]], {"q_num_heads": 3, "kv_num_heads": 3}, "into 3 heads"),
        ("RotaryEmbedding", [X, random(5, 2), random(5, 2), np.array([[0, 1, 5]])], {}, "position 5"),
        ("ms.Attention", [*MERGED, ints(-2)], {"num_heads": 2}, "mask index -2"),
        ("ms.Attention", MERGED, {"num_heads": 2, "do_rotary": 1}, "do_rotary"),
        (
            "ms.MultiHeadAttention",
            [X[0]] * 3 + [None] * 5 + [ints(0)],
            {"num_heads": 2},
            "past_sequence_length",
        ),
        ("ms.GroupQueryAttention", group_inputs(1, 2, [9]), GROUPS, "seqlens_k 8 needs 8 past rows"),
        (
            "ms.GroupQueryAttention",
            group_inputs(1, 2, [3]),
            GROUPS | {"sliding_window_cache": 1},
            "sliding_window",
        ),
    ],
)
def test_bad_values_are_named(op, inputs, attributes, message):
    batch = Batch(opset=25)
    batch.add(op, inputs, **attributes)
    with pytest.raises(OnnxdError, match=message):
        batch.run()
