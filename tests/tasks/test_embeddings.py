"""Embeddings through the stock clients, against ONNX Runtime, `tokenizers` and NumPy."""

import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import openai
import pytest
from huggingface_hub import InferenceClient
from support.daemon import Daemon
from support.hub import hub_file, hub_folder
from support.models import run_command
from support.task_folders import (
    POSITIONS,
    WIDTH,
    WORDS,
    dense_files,
    encoder,
    sentence_files,
    session_of,
    small_tokenizer,
    text_files,
    unit,
    write_files,
)
from tasks.text_oracle import SENTENCES, assert_close, means_of, outputs_of, tokens_of

MEAN = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}
POOLINGS = {
    "cls": ("cls_token", lambda rows: rows[0]),
    "max": ("max_tokens", lambda rows: rows.max(0)),
    "mean": ("mean_tokens", lambda rows: rows.mean(0)),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda rows: rows.sum(0) / len(rows) ** 0.5),
    "weightedmean": ("weightedmean_tokens", lambda rows: np.average(rows, 0, range(1, len(rows) + 1))),
    "lasttoken": ("lasttoken", lambda rows: rows[-1]),
}
QUIRKS = ["fixed", "int8", "leaky", "defaults", "leaky defaults"]
STYLES = {
    "roberta": ("FacebookAI/roberta-base", 50265),
    "xlm-roberta": ("FacebookAI/xlm-roberta-base", 250002),
}
WEIGHT, BIAS = (
    np.linspace(-1, 1, 5 * WIDTH, dtype=np.float32).reshape(5, WIDTH),
    np.float16([1, 0, -1, 2, 0.5]),
)
PROMPTS = {"prompts": {"query": "query: ", "passage": "a passage: "}, "default_prompt_name": "passage"}


def all_folders():
    bare = text_files("tokens")
    mean = bare | sentence_files(MEAN)
    prompts = {"config_sentence_transformers.json": PROMPTS}
    cased = small_tokenizer()
    cased["normalizer"] |= {"lowercase": False, "strip_accents": True}
    folders = {
        "mean": mean,
        "normalized": bare | sentence_files(MEAN, "Normalize"),
        "unpooled": bare,
        "stated": mean | {"onnxd.json": {"pooling": "cls"}},
        "joined": bare | sentence_files({f"pooling_mode_{key}": True for key, _ in POOLINGS.values()}),
        "dense": bare | sentence_files(MEAN, "Dense", "Normalize") | dense_files("2_Dense", WEIGHT, BIAS),
        "dense-missing": bare | sentence_files(MEAN, "Dense"),
        "foreign-module": bare | sentence_files(MEAN, "LSTM"),
        "logits": text_files("tags", "ab") | sentence_files(MEAN) | {"onnxd.json": {"task": "embeddings"}},
        "finished": text_files("sentence"),
        "prompts": mean | prompts,
        "unpooled-prompts": bare | sentence_files(MEAN | {"include_prompt": False}) | prompts,
        "short": mean | {"sentence_bert_config.json": {"max_seq_length": 6}},
        "short-too": mean | {"sentence_bert_config.json": {"processing_kwargs": {"text": {"max_length": 6}}}},
        "narrow": mean | {"config_sentence_transformers.json": {"truncate_dim": 3}},
        "not-narrow": mean | {"config_sentence_transformers.json": {"truncate_dim": 9}},
        "templated": mean | {"sentence_bert_config.json": {"modality_config": {"text": {}, "message": {}}}},
        "lowered": mean | {"sentence_bert_config.json": {"do_lower_case": True}, "tokenizer.json": cased},
        "damaged": mean | {"tokenizer.json": b'{"model": '},
    }
    folders |= {f"by-{name}": bare | sentence_files({"pooling_mode": name}) for name in POOLINGS}
    return folders | {quirk: text_files("tokens", quirk=quirk) | sentence_files(MEAN) for quirk in QUIRKS}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for name, files in all_folders().items():
        write_files(root / name, files)
    return root


@pytest.fixture(scope="module")
def daemon(root):
    with Daemon("--models", root, "--threads", 3) as daemon:
        yield daemon


def openai_client(daemon):
    return openai.OpenAI(base_url=f"{daemon.url}/v1", api_key="none", max_retries=0)


def embed(client, model, texts, **options):
    reply = client.request("POST", "/v1/embeddings", {"model": model, "input": texts} | options).ok()
    return np.array([row["embedding"] for row in reply.json()["data"]])


def passages(count):
    draw = random.Random(count)
    return [" ".join(draw.choices(WORDS.split(), k=draw.randrange(1, 45))) for _ in range(count)]


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float"}])
def test_openai_s_client(daemon, root, options):
    with openai_client(daemon) as client:
        reply = client.embeddings.create(model="mean", input=SENTENCES, **options)
        assert_close([row.embedding for row in reply.data], means_of(root / "mean", SENTENCES))
        assert [row.index for row in reply.data] == list(range(len(SENTENCES))) and reply.model == "mean"
        assert reply.usage.prompt_tokens == sum(map(len, tokens_of(root / "mean", SENTENCES)))
        assert [getattr(row, "truncated", False) for row in reply.data] == [False] * 4 + [True]
        (alone,) = client.embeddings.create(model="mean", input="Rome").data
        assert_close(alone.embedding, reply.data[1].embedding)


def test_openai_s_client_lists_models_and_reads_errors(daemon):
    with openai_client(daemon) as client:
        assert {model.id for model in client.models.list()} == all_folders().keys()
        assert client.models.retrieve("mean").id == "mean"
        with pytest.raises(openai.NotFoundError, match=r"ada.*by-cls, by-lasttoken") as caught:
            client.embeddings.create(model="ada", input="a")
        assert caught.value.code == "model_not_found"
        for ids in ([1, 2, 3], [[1, 2], [3]]):
            with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
                client.embeddings.create(model="mean", input=ids)


@pytest.mark.parametrize("style", STYLES)
def test_other_families_count_positions_from_the_padding(tmp_path, style):
    repository, vocabulary = STYLES[style]
    files = text_files("tokens", (), style, hub_file(repository, "tokenizer.json"), vocabulary)
    write_files(tmp_path, files | sentence_files(MEAN))
    with Daemon(tmp_path, "--model-name", "m") as daemon, openai_client(daemon) as client:
        reply = client.embeddings.create(model="m", input=SENTENCES)
        assert_close([row.embedding for row in reply.data], means_of(tmp_path, SENTENCES))


@pytest.mark.parametrize("name", POOLINGS)
def test_each_pooling(daemon, root, name):
    expected = [POOLINGS[name][1](rows) for rows in outputs_of(root / "mean", SENTENCES)]
    assert_close(embed(daemon.client, f"by-{name}", SENTENCES), expected)


def test_a_shadow_compares_the_vectors(tmp_path, root):
    for version, model in enumerate(("mean", "normalized"), 1):
        shutil.copytree(root / model, tmp_path / f"m/{version}")
    (tmp_path / "m/onnxd.json").write_text('{"shadow": 2}')
    means = np.array(means_of(root / "mean", SENTENCES))
    expected = np.abs(means - unit(means)).max() / max(np.abs(means).max(), np.abs(unit(means)).max())
    with Daemon("--models", tmp_path) as daemon:
        assert_close(embed(daemon.client, "m", SENTENCES), means)
        daemon.wait_until(lambda: daemon.client.metric("onnxd_shadow_requests_total"))
        assert daemon.client.metric("onnxd_shadow_difference_sum") == pytest.approx(expected, abs=1e-3)
        assert daemon.client.metric("onnxd_shadow_class_differences_total") == 0


def test_what_follows_the_network_is_the_folder_s(daemon, root):
    rows, means = outputs_of(root / "mean", SENTENCES), means_of(root / "mean", SENTENCES)
    for model, expected in {
        "normalized": unit(means),
        "stated": [x[0] for x in rows],
        "joined": [np.concatenate([pool(x) for _, pool in POOLINGS.values()]) for x in rows],
        "dense": unit(np.tanh(means @ WEIGHT.T + BIAS)),
        "finished": outputs_of(root / "finished", SENTENCES, output=1),
        "short": means_of(root / "mean", SENTENCES, limit=6),
        "short-too": means_of(root / "mean", SENTENCES, limit=6),
        "narrow": means[:, :3],
        "not-narrow": means,
        "lowered": means,
    }.items():
        assert_close(embed(daemon.client, model, SENTENCES), expected)


def test_shortened_vectors_have_length_one_where_whole_ones_do(daemon):
    for model, finish in (("normalized", unit), ("finished", unit), ("mean", np.array)):
        whole = embed(daemon.client, model, SENTENCES)
        assert_close(embed(daemon.client, model, SENTENCES, dimensions=3), finish(whole[:, :3]))


def test_prompts(daemon, root):
    for options, prompt, its_tokens in (({}, "a passage: ", 4), ({"prompt_name": "query"}, "query: ", 3)):
        rows = outputs_of(root / "mean", [prompt + text for text in SENTENCES])
        for model, first in (("prompts", 0), ("unpooled-prompts", its_tokens)):
            assert_close(embed(daemon.client, model, SENTENCES, **options), [x[first:].mean(0) for x in rows])


def test_the_other_routes(daemon, root):
    means = means_of(root / "mean", SENTENCES)
    client = InferenceClient(f"{daemon.url}/models/mean")
    assert_close(client.feature_extraction(SENTENCES[0]), means[0])
    assert_close(client.feature_extraction(SENTENCES[0], normalize=True), unit(means[0]))
    for options, expected in (
        ({}, unit(means)),
        ({"normalize": False}, means),
        ({"truncation_direction": "Left"}, unit(means_of(root / "mean", SENTENCES, cut_left=True))),
    ):
        reply = daemon.client.request("POST", "/models/mean/embed", {"inputs": SENTENCES} | options).ok()
        assert_close(reply.json(), expected)
        assert reply.headers["X-Truncated-Inputs"] == "1"
    for key, answer in (("instances", "predictions"), ("inputs", "outputs")):
        reply = daemon.client.post("mean", {"signature_name": "", key: SENTENCES}).ok().json()
        assert_close(reply[answer], means)
        assert reply["truncated"] == [4]
    info = daemon.client.get("/models/by-cls/info").ok().json()
    assert (info["model_type"], info["max_input_length"]) == ({"embedding": {"pooling": "cls"}}, POSITIONS)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/embeddings", {"model": "unpooled", "input": "a"}, 400, "--pooling"),
        ("/v1/models/unpooled:predict", {"instances": ["a"]}, 400, "--pooling"),
        ("/models/damaged/embed", {"inputs": "a"}, 400, "tokenizer.json"),
        ("/models/dense-missing/embed", {"inputs": "a"}, 400, "2_Dense/config.json"),
        ("/models/foreign-module", {"inputs": "a"}, 400, "LSTM"),
        ("/models/templated", {"inputs": "a"}, 400, "chat template"),
        ("/models/logits", {"inputs": "a"}, 400, "feature extraction"),
        ("/embed", {"inputs": "a"}, 404, "/models/<name>/"),
        ("/v1/embeddings", {"model": "mean"}, 400, "missing"),
        ("/v1/embeddings", {"model": "mean\0", "input": "a"}, 404, "no model is named"),
        ("/v1/embeddings", {"model": "mean", "input": []}, 400, "no text"),
        ("/v1/embeddings", {"model": "mean", "input": ["a", None]}, 400, "input[1]"),
        ("/v1/embeddings", {"model": "mean", "input": [["a", "b"]]}, 400, "expected a text"),
        ("/v1/embeddings", {"model": "mean", "input": "a", "dimensions": 9}, 400, "have 8"),
        ("/v1/embeddings", {"model": "mean", "input": "a", "dimensions": 0}, 400, "at least 1"),
        ("/v1/embeddings", {"model": "mean", "input": "a", "encoding_format": "hex"}, 400, "base64"),
        ("/models/mean/embed", {"inputs": SENTENCES, "truncate": False}, 400, "text 4: it is longer"),
        ("/models/prompts/embed", {"inputs": "a", "prompt_name": "x"}, 400, "'query', 'passage'"),
        ("/models/mean/rerank", {"query": "a", "texts": ["b"]}, 400, "is for embeddings"),
        ("/models/mean/embed", '{"inputs": "a"} x', 400, "the end of the body"),
    ],
)
def test_refusals_name_their_cause(daemon, path, body, status, cause):
    reply = daemon.client.request("POST", path, body)
    error = reply.json()["error"]
    assert reply.status == status and cause in (error["message"] if path == "/v1/embeddings" else error)
    assert ("error_type" in reply.json()) == path.endswith(("/embed", "/rerank"))


@pytest.mark.parametrize("model", ["mean", "unpooled", "damaged"])
def test_tensors_are_answered_whatever_became_of_the_task(daemon, root, model):
    feeds = {"input_ids": [[2, 5, 3]], "attention_mask": [[1, 1, 1]], "token_type_ids": [[0, 0, 0]]}
    reply = daemon.client.post(model, {"inputs": {"text": "a note"} | feeds}).ok()
    assert_close(reply.json()["outputs"], session_of(root / "mean").run(None, feeds)[0])


@pytest.mark.concurrency
@pytest.mark.parametrize("model", ["mean", *QUIRKS])
def test_a_vector_does_not_depend_on_its_company(daemon, root, model):
    requests = [passages(count) for count in (1, 2, 3, 7, 150, 4)]

    def ask(texts):
        client = daemon.connect()
        vectors = embed(client, model, texts)
        client.close()
        return vectors

    with ThreadPoolExecutor(len(requests)) as threads:
        for texts, vectors in zip(requests, threads.map(ask, requests), strict=True):
            assert_close(vectors, means_of(root / model, texts))


@pytest.mark.parametrize("model", ["mean", "defaults"])
def test_a_large_request_takes_several_runs_of_many_texts(root, model):
    with Daemon(root / model, "--request-memory-mb", 64) as daemon:
        assert embed(daemon.client, model, passages(1000)).shape == (1000, WIDTH)
        assert 20 < daemon.client.metric("onnxd_batch_size_count") < 100


@pytest.mark.parametrize(
    ("model", "runs"), [("mean", 1), ("fixed", 1), ("defaults", 2), ("leaky defaults", 10)]
)
def test_texts_of_ten_lengths_share_runs_as_far_as_is_safe(daemon, model, runs):
    before = daemon.client.metric("onnxd_batch_size_count", model=model)
    embed(daemon.client, model, ["cat " * count for count in range(10)])
    assert daemon.client.metric("onnxd_batch_size_count", model=model) - before == runs


def test_the_folder_s_files_reload_and_a_damaged_one_replaces_nothing(tmp_path):
    folder = write_files(tmp_path / "m", text_files("tokens"))
    rows = outputs_of(folder, ["a cat"])[0]
    with Daemon("--models", tmp_path, "--poll-ms", 0) as daemon:
        for files, expected in (
            (sentence_files(MEAN), rows.mean(0)),
            ({"1_Pooling/config.json": {"pooling_mode": "max"}}, rows.max(0)),
            ({"onnxd.json": {"pooling": "cls"}}, rows[0]),
            ({"tokenizer.json": b"{"}, rows[0]),
        ):
            write_files(folder, files)
            daemon.client.request("POST", "/admin/reload").ok()
            assert_close(embed(daemon.client, "m", ["a cat"]), [expected])
        assert "tokenizer.json" in json.dumps(daemon.client.get("/v1/models/m").json())


def test_a_setting_chooses_among_variants(tmp_path):
    files = text_files("tokens") | sentence_files(MEAN)
    files["onnx/model.onnx"] = files.pop("model.onnx")
    folder = write_files(tmp_path / "m", files | {"onnx/model_other.onnx": encoder("tokens", quirk="leaky")})
    sessions = [onnxruntime.InferenceSession(folder / "onnx" / f"model{end}.onnx") for end in ("", "_other")]
    usual, other = (means_of(folder, ["a cat"], session=session) for session in sessions)
    with Daemon(folder, "--model-file", "model_other") as daemon:
        assert_close(embed(daemon.client, "m", ["a cat"]), other)
    with Daemon(folder / "onnx" / "model_other.onnx", "--task", "embeddings") as daemon:
        assert_close(embed(daemon.client, "model_other", ["a cat"]), other)
    with Daemon(folder, "--poll-ms", 0) as daemon:
        for settings, expected in (({}, usual), ({"model_file": "model_other.onnx"}, other), ({}, usual)):
            write_files(folder, {"onnxd.json": settings})
            daemon.client.request("POST", "/admin/reload").ok()
            assert_close(embed(daemon.client, "m", ["a cat"]), expected)


def test_commands_know_the_task(root, tmp_path):
    assert "Task        embeddings\n" in run_command("inspect", root / "mean")
    assert "only tensors: embeddings: its folder does not say how" in run_command(
        "inspect", root / "unpooled"
    )
    assert "only tensors: --task" in run_command("inspect", root / "mean", "--task", "tensors")
    write_files(tmp_path, {"body": {"instances": SENTENCES}})
    reply = json.loads(
        run_command("run", root / "unpooled", "--pooling", "mean", "--json", tmp_path / "body")
    )
    assert_close(reply["predictions"], unit(means_of(root / "mean", SENTENCES)))


@pytest.mark.parametrize(("variant", "tolerance"), [("model", 1e-4), ("model_quantized", 0.03)])
def test_minilm_as_the_hub_has_it(variant, tolerance):
    names = "tokenizer.json", "config.json", "tokenizer_config.json", f"onnx/{variant}.onnx"
    folder = hub_folder("Xenova/all-MiniLM-L6-v2", *names)
    texts = [
        "A cat sleeps on the sofa.",
        "The kitten is having a nap on a couch.",
        "Interest rates rose. " * 20,
    ]
    session = onnxruntime.InferenceSession((folder / names[-1]).resolve())
    with (
        Daemon(folder, "--pooling", "mean", "--model-file", variant) as daemon,
        openai_client(daemon) as client,
    ):
        reply = client.embeddings.create(model="all-MiniLM-L6-v2", input=texts)
        cat, kitten, rates = vectors = np.array([row.embedding for row in reply.data])
        assert_close(vectors, unit(means_of(folder, texts, limit=512, session=session)), tolerance)
        assert cat @ kitten > 0.6 > 0.2 > cat @ rates
        assert_close(daemon.client.request("POST", "/embed", {"inputs": texts[0]}).ok().json(), [cat], 1e-5)


def test_minilm_at_int8_answers_a_text_alike_in_any_company():
    names = (
        "tokenizer.json",
        "config.json",
        "tokenizer_config.json",
        "onnx/model.onnx",
        "onnx/model_quantized.onnx",
    )
    folder = hub_folder("Xenova/all-MiniLM-L6-v2", *names)
    texts = ["A cat sleeps on the sofa.", "Interest rates rose. " * 20, "Yes."]
    sessions = [onnxruntime.InferenceSession((folder / name).resolve()) for name in names[-2:]]
    exact, dynamic = (unit(means_of(folder, texts, limit=512, session=session)) for session in sessions)
    with Daemon(folder, "--pooling", "mean", "--precision", "int8") as daemon:
        together, *alone = (
            np.array(daemon.client.request("POST", "/embed", {"inputs": inputs}).ok().json())
            for inputs in [texts, *texts]
        )
        assert "int8 in 36 products" in daemon.log
    assert 1e-3 < np.linalg.norm(together - exact) < np.linalg.norm(dynamic - exact)
    assert_close(together, np.concatenate(alone), 1e-5)
