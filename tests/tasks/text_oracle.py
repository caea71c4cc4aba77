"""What a folder should answer, by the `tokenizers` library and ONNX Runtime, a text at a time."""

import numpy as np
from support.task_folders import POSITIONS, session_of
from text.tokenizer_oracles import older_library

SENTENCES = ["The cat sat on the mat.", "Rome", "", "A dog in New York is big: Zoë 🙂", "a big dog, " * 30]


def tokens_of(folder, texts, limit=POSITIONS, **options):
    """Each is a list of (id, type, is framing, start, end, ...). A text may be a pair."""
    given = [{"text": x} if isinstance(x, str) else {"text": x[0], "pair": x[1]} for x in texts]
    return older_library(folder / "tokenizer.json", [x | {"max_tokens": limit} | options for x in given])


def outputs_of(folder, texts, output=0, limit=POSITIONS, session=None, **options):
    session = session or session_of(folder)
    results = []
    for tokens in tokens_of(folder, texts, limit, **options):
        columns = np.array([[token[0], token[1], 1] for token in tokens]).T
        length = session.get_inputs()[0].shape[1]
        columns = np.pad(columns, ((0, 0), (0, length - len(tokens) if isinstance(length, int) else 0)))
        feeds = dict(zip(["input_ids", "token_type_ids", "attention_mask"], columns[:, None], strict=True))
        result = session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()})[output][0]
        results.append(result[: len(tokens)] if result.ndim == 2 else result)
    return results


def means_of(folder, texts, **options):
    return np.array([rows.mean(0) for rows in outputs_of(folder, texts, **options)])


def assert_close(actual, expected, tolerance=1e-4):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=0)
