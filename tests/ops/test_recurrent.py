import numpy as np
import pytest
from support.models import RNG, OnnxdError, machine_isas, random, run_node
from support.oracle_cases import OracleCases

CLOSE = {"rtol": 1e-4, "atol": 2e-5}
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FLAGS = [("--isa", isa) for isa in machine_isas()] + [("--gemm", "openblas"), ("--threads", "4")]


def inputs_of(op, direction="forward", steps=6, batch=3, size=5, hidden=19):
    """Every input, with sequences of all lengths from 0 up."""
    directions, width = 1 + (direction == "bidirectional"), GATES[op] * hidden
    x, lengths = random(steps, batch, size), RNG.integers(0, steps + 1, batch).astype(np.int32)
    w, r = random(directions, width, size) / size, random(directions, width, hidden) / hidden
    inputs = [x, w, r, random(directions, 2 * width), lengths, random(directions, batch, hidden)]
    if op == "LSTM":
        inputs += [random(directions, batch, hidden), random(directions, 3 * hidden)]
    return inputs


def add(cases, op, inputs, **attributes):
    cases.add_from(op, inputs, outputs=2 + (op == "LSTM"), hidden_size=inputs[2].shape[2], **attributes)


@pytest.mark.parametrize("flags", FLAGS, ids=" ".join)
def test_directions_and_optional_inputs(flags):
    cases = OracleCases()
    for op, attributes in (("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})):
        for direction in ("forward", "reverse", "bidirectional"):
            inputs = inputs_of(op, direction, batch=9)
            add(cases, op, inputs, direction=direction, constant=[1, 2, 3], **attributes)
            add(cases, op, inputs[:3], direction=direction, **attributes)
            add(cases, op, inputs, direction=direction, dtype=np.float64, **attributes)
    cases.check(*flags, **CLOSE)


def test_long_and_wide():
    cases = OracleCases()
    inputs = inputs_of("LSTM", "bidirectional", steps=150, batch=17, hidden=96)
    add(cases, "LSTM", inputs[:7], direction="bidirectional", constant=[1, 2])
    add(cases, "GRU", inputs_of("GRU", steps=30, batch=1, hidden=500)[:4], constant=[1, 2])
    cases.check("--threads", 4, **CLOSE)


def test_functions_and_clip():
    cases = OracleCases()
    unary = {"activation_alpha": [0.3]}
    binary = unary | {"activation_beta": [0.6]}
    for dtype in (np.float32, np.float64):
        for names, parameters in (
            (["Relu", "Sigmoid", "Softsign", "Softplus"], {}),
            (["LeakyRelu", "ThresholdedRelu", "Elu"], unary),
            (["Affine", "ScaledTanh", "HardSigmoid"], binary),
        ):
            for name in names:
                add(cases, "GRU", inputs_of("GRU"), activations=["Sigmoid", name], dtype=dtype, **parameters)
        for op in GATES:
            add(cases, op, inputs_of(op), clip=0.4, dtype=dtype)
        add(cases, "LSTM", inputs_of("LSTM"), input_forget=1, dtype=dtype)
        add(
            cases,
            "LSTM",
            inputs_of("LSTM"),
            activations=["HardSigmoid", "Tanh", "Softsign"],
            dtype=dtype,
            **binary,
        )
    cases.check(**CLOSE)


def test_batch_first_layout():
    cases = OracleCases()
    inputs = inputs_of("LSTM", "bidirectional", batch=9)
    attributes = {"direction": "bidirectional", "hidden_size": 19}
    y, h, c = cases.answer("LSTM", inputs, outputs=3, **attributes)
    swapped = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    cases.add(
        "LSTM", swapped, y.transpose(2, 0, 1, 3), h.swapaxes(0, 1), c.swapaxes(0, 1), layout=1, **attributes
    )
    cases.check("--threads", 4, **CLOSE)


def test_first_gru_and_empty_sequence():
    cases = OracleCases(opset=1)
    inputs = inputs_of("GRU")
    cases.add("GRU", inputs, *OracleCases().answer("GRU", inputs, outputs=2, hidden_size=19))
    cases.add("GRU", [random(0, 3, 5), *inputs[1:4], None, inputs[5]], random(0, 1, 3, 19), inputs[5])
    cases.check(**CLOSE)


@pytest.mark.parametrize(
    ("position", "value", "attributes", "message"),
    [
        (4, np.int32([1, 7, 2]), {}, "sequence_lens holds 7"),
        (4, np.int32([1, -1, 2]), {}, "sequence_lens holds -1"),
        (5, random(1, 2, 19), {}, r"initial_h is \[1, 2, 19\]"),
        (0, random(6, 3, 4), {}, "5 in the last"),
        (3, None, {"hidden_size": 18}, "hidden_size is 18"),
        (3, None, {"direction": "bidirectional"}, "R has shape"),
        (3, None, {"activations": ["Tanh", "Tanh", "Swish"]}, "Swish"),
    ],
)
def test_bad_values_are_named(position, value, attributes, message):
    inputs = inputs_of("LSTM")
    inputs[position] = value
    with pytest.raises(OnnxdError, match=message):
        run_node("LSTM", inputs, **attributes)
