"""Trains the demo model on the 8x8 handwritten digits that come with scikit-learn.

The data is E. Alpaydin and C. Kaynak's "Optical Recognition of Handwritten Digits" (UCI repository).
"""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
from support.paths import DEMO

TRAINING_ROWS = 1400  # the other 397 are held out
WHITE = 16


def to_onnx(network):
    weights = {
        "hidden_weights": network.coefs_[0] / WHITE,  # so that callers send the data set's own values
        "hidden_bias": network.intercepts_[0],
        "output_weights": network.coefs_[1],
        "output_bias": network.intercepts_[1],
    }
    nodes = [
        helper.make_node("Gemm", ["pixels", "hidden_weights", "hidden_bias"], ["sums"], "hidden"),
        helper.make_node("Relu", ["sums"], ["activations"], "relu"),
        helper.make_node("Gemm", ["activations", "output_weights", "output_bias"], ["logits"], "output"),
        helper.make_node("Softmax", ["logits"], ["probabilities"], "softmax"),
        helper.make_node("ArgMax", ["logits"], ["digit"], "argmax", axis=1, keepdims=0),
    ]
    inputs = [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["N", 64])]
    outputs = [
        helper.make_tensor_value_info("digit", TensorProto.INT64, ["N"]),
        helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["N", 10]),
    ]
    initializers = [numpy_helper.from_array(x.astype(np.float32), name) for name, x in weights.items()]
    graph = helper.make_graph(nodes, "digits", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def held_out():
    pixels, digits = load_digits(return_X_y=True)
    return pixels[TRAINING_ROWS:].astype(np.float32), digits[TRAINING_ROWS:]


def main():
    pixels, digits = load_digits(return_X_y=True)
    network = MLPClassifier([32], max_iter=1000, random_state=0)
    network.fit(pixels[:TRAINING_ROWS] / WHITE, digits[:TRAINING_ROWS])
    onnx.save(to_onnx(network), DEMO / "digits" / "1" / "model.onnx")

    pixels, digits = held_out()
    request = {"instances": [pixels[digits == 7][0].astype(int).tolist()]}
    (DEMO / "seven.json").write_text(json.dumps(request, separators=(",", ":")) + "\n")
    print(f"held-out accuracy: {network.score(pixels / WHITE, digits):.3f}")


if __name__ == "__main__":
    main()
