"""Repeatable inputs for the zoo's models. Each function returns arrays by input name."""

import numpy as np

FEATURES = 28
UNSEEN_CITY = "Reykjavík"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def integers(low, high, *shape, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape)


def images(batch, height=224, width=224):
    """Crops of scikit-learn's two sample photos, normalized as for ImageNet."""
    from sklearn.datasets import load_sample_images  # absent from the export environment

    photos, rng, crops = load_sample_images().images, np.random.default_rng(0), []
    for i in range(batch):
        photo = photos[i % len(photos)]
        top, left = rng.integers(photo.shape[0] - height), rng.integers(photo.shape[1] - width)
        crops.append(photo[top : top + height, left : left + width])
    pixels = (np.stack(crops) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return {"pixel_values": np.ascontiguousarray(pixels.transpose(0, 3, 1, 2), dtype=np.float32)}


def sentences(batch, length, padded=False, seed=0):
    """BERT tokens between [CLS] and [SEP]. With `padded`, rows after the first end early."""
    ids = integers(2000, 28000, batch, length, seed=seed)
    ends = integers(2, length + 1, batch, seed=seed) if padded else np.full(batch, length)
    ends[0] = length
    ids[:, 0], ids[np.arange(batch), ends - 1] = 101, 102
    mask = (np.arange(length) < ends[:, None]).astype(np.int64)
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def gpt2_step(batch, length, past):
    feeds = {
        "input_ids": integers(0, 50000, batch, length),
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
    }
    slots = [f"past_key_values.{layer}.{part}" for layer in range(6) for part in ("key", "value")]
    return feeds | {slot: normal(batch, 12, past, 64, seed=i) / 2 for i, slot in enumerate(slots)}


def spectrograms(batch):
    return {"input_features": normal(batch, 80, 3000) / 2}


def transcripts(batch, length):
    return {"input_ids": integers(0, 50000, batch, length), "encoder_hidden_states": normal(batch, 1500, 384)}


def phonemes(length):
    """Piper's ids: a start mark, phonemes with a blank after each, an end mark. Both noise scales are 0."""
    ids = integers(14, 60, 1, length)
    ids[0, 1::2], ids[0, 0], ids[0, -1] = 0, 1, 2
    return {"input": ids, "input_lengths": np.array([length]), "scales": np.array([0, 1, 0], np.float32)}


def series(batch, length):
    return {"features": normal(batch, length, 128)}


def table(rows, missing=0.0, seed=0):
    features = normal(rows, FEATURES, seed=seed)
    features[np.random.default_rng(seed + 100).random(features.shape) < missing] = np.nan
    return {"X": features}


def customers(rows, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.uniform(18, 80, (rows, 1)).astype(np.float32)
    age[1::7] = np.nan
    return {
        "age": age,
        "visits": rng.poisson(5, (rows, 1)).astype(np.float32),
        "city": rng.choice(["Oslo", "São Paulo", "東京", "New York", UNSEEN_CITY], (rows, 1)).astype(object),
        "plan": rng.choice(["free", "team", "enterprise"], (rows, 1)).astype(object),
    }


def documents(rows, seed=0):
    words = [
        "Refund",
        "refund,",
        "THANKS!",
        "thanks",
        "the",
        "order",
        "a",
        "is",
        "late",
        "café",
        '"great"',
        "42",
    ]
    rng = np.random.default_rng(seed)
    texts = [" ".join(rng.choice(words, rng.integers(1, 15))) for _ in range(rows)]
    return {"text": np.array(texts, dtype=object)[:, None]}
