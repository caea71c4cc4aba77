"""Reranking, and classifying texts and tokens, through the stock clients."""

import cohere
import numpy as np
import pytest
from huggingface_hub import InferenceClient
from onnx import TensorProto
from support.daemon import Daemon
from support.graphs import Graph
from support.hub import hub_file
from support.task_folders import POSITIONS, serialize, small_tokenizer, softmax, text_files, write_files
from tasks.text_oracle import SENTENCES, assert_close, outputs_of

QUERY = "the big cat"
PAIRS = [(QUERY, text) for text in SENTENCES]
MOODS = ["sad", 'so "so"', "glad"]
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
# For each token that is not O: its chances of each tag.
CHANCES = {
    "new": [0.1, 0, 0, 0.9, 0],
    "york": [0.2, 0, 0, 0, 0.8],
    "rome": [0.3, 0, 0, 0.7, 0],
    "b": [0.4, 0.6, 0, 0, 0],
    "##o": [0, 0.45, 0.55, 0, 0],
    "##b": [0, 0.3, 0, 0.7, 0],
    "[UNK]": [0, 0, 0, 0, 1],
}
TAGGED = "Ä Bob in New York Rome 東"
PLACES = [("LOC", 0.85, "new york", 9, 17), ("LOC", 0.85, "rome 東", 18, 24)]


def sigmoid(x):
    return 1 / (1 + np.exp(-np.asarray(x)))


def lookup_tagger():
    vocabulary, g = small_tokenizer()["model"]["vocab"], Graph()
    chances = np.float32([CHANCES.get(token, [1, 0, 0, 0, 0]) for token in vocabulary])
    logits = g.Gather(np.log(chances + np.float32(1e-9)), "input_ids")
    inputs = {"input_ids": (TensorProto.INT32, ["batch", "length"])}
    return serialize(g, inputs, {"logits": (logits, ["batch", "length", len(TAGS)])})


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    moods = text_files("sequence", MOODS)
    roberta = "roberta", hub_file("FacebookAI/roberta-base", "tokenizer.json"), 50265
    for name, files in {
        "reranker": text_files("sequence", ["LABEL_0"]),
        "moods": moods,
        "roberta": text_files("sequence", MOODS, *roberta),
        "many": text_files("sequence", MOODS, problem_type="multi_label_classification"),
        "amounts": text_files("sequence", MOODS, problem_type="regression"),
        "listed": text_files("sequence", "abc")
        | {"labels.txt": '\ufeffsad\r\nso "so" \r\nglad\r\n\r\n'.encode()},
        "miscounted": moods | {"labels.txt": b"a\nb\n"},
        "latin": moods | {"labels.txt": "triste\nso so\ncomblé\n".encode("latin-1")},
        "prompted": moods
        | {"config_sentence_transformers.json": {"prompts": {"q": "query: "}, "default_prompt_name": "q"}},
        "stated": moods | {"config.json": {}, "onnxd.json": {"task": "text-classification"}},
        "tagger": text_files("tags", TAGS),
        "lookup": text_files("tags", TAGS) | {"model.onnx": lookup_tagger()},
    }.items():
        write_files(root / name, files)
    return root


@pytest.fixture(scope="module")
def daemon(root):
    with Daemon("--models", root) as daemon:
        yield daemon


@pytest.mark.parametrize("kind", [cohere.Client, cohere.ClientV2])
def test_cohere_s_clients(daemon, root, kind):
    scores = sigmoid(outputs_of(root / "reranker", PAIRS))[:, 0]
    client = kind(api_key="none", base_url=daemon.url)
    reply = client.rerank(model="reranker", query=QUERY, documents=SENTENCES, top_n=4)
    assert [result.index for result in reply.results] == list(np.argsort(-scores)[:4])
    assert_close([result.relevance_score for result in reply.results], np.sort(scores)[:0:-1])
    assert reply.meta.warnings == ["1 of the documents had to be truncated"]
    with pytest.raises(cohere.NotFoundError) as caught:
        client.rerank(model="absent", query=QUERY, documents=SENTENCES)
    assert "reranker" in caught.value.body["message"]


def test_documents_come_back_and_are_cut_as_asked(daemon, root):
    body = {"query": QUERY, "documents": [{"text": "a dog sat on a mat"}], "max_tokens_per_doc": 2}
    reply = daemon.client.request("POST", "/v1/rerank", body | {"return_documents": True}).ok()
    (result,) = reply.json()["results"]
    assert result["document"] == body["documents"][0] and result["truncated"]
    assert_close([result["relevance_score"]], sigmoid(outputs_of(root / "reranker", [(QUERY, "a dog")]))[0])


def test_a_route_that_names_no_model_finds_the_only_one_of_its_task(daemon, root):
    logits = np.array(outputs_of(root / "reranker", PAIRS))[:, 0]
    for options, expected in (({}, sigmoid(logits)), ({"raw_scores": True}, logits)):
        body = {"query": QUERY, "texts": SENTENCES, "return_text": True} | options
        ranks = daemon.client.request("POST", "/rerank", body).ok().json()
        assert [rank["text"] for rank in ranks] == [SENTENCES[i] for i in np.argsort(-logits)]
        assert_close([rank["score"] for rank in ranks], np.sort(expected)[::-1])
    reply = daemon.client.request("POST", "/embed", {"inputs": "a"})
    assert "no model is for embeddings" in reply.json()["error"]


def assert_ranked(answer, scores, labels=MOODS):
    assert [found["label"] for found in answer] == [labels[i] for i in np.argsort(-scores)]
    assert_close([found["score"] for found in answer], np.sort(scores)[::-1])


@pytest.mark.parametrize(
    ("model", "function"),
    [("moods", softmax), ("roberta", softmax), ("listed", softmax), ("many", sigmoid), ("amounts", np.array)],
)
def test_texts_are_classified(daemon, root, model, function):
    logits = outputs_of(root / model, SENTENCES)
    client = InferenceClient(f"{daemon.url}/models/{model}")
    assert_ranked(client.text_classification(SENTENCES[0]), function(logits[0]))
    (best,) = client.text_classification(SENTENCES[0], top_k=1, function_to_apply="none")
    assert best.score == pytest.approx(logits[0].max(), abs=1e-4)
    predictions = daemon.client.post(model, {"instances": SENTENCES}).ok().json()["predictions"]
    for answer, row in zip(predictions, logits, strict=True):
        assert_ranked(answer, function(row))


def test_pairs_are_classified(daemon, root):
    (logits,) = outputs_of(root / "moods", PAIRS[:1])
    for pair in (PAIRS[0], {"text": QUERY, "text_pair": SENTENCES[0]}):
        (answer,) = daemon.client.post("stated", {"instances": [pair]}).ok().json()["predictions"]
        assert_ranked(answer, softmax(logits), [f"LABEL_{i}" for i in range(3)])


def test_a_cross_encoder_s_prompt_goes_before_the_first_text(daemon, root):
    (logits,) = outputs_of(root / "moods", [(f"query: {QUERY}", SENTENCES[0])])
    (answer,) = daemon.client.post("prompted", {"instances": PAIRS[:1]}).ok().json()["predictions"]
    assert_ranked(answer, softmax(logits))


@pytest.mark.parametrize(("asked", "limit"), [(5, 5), (512, POSITIONS)])
def test_a_request_may_cut_sooner(daemon, root, asked, limit):
    body = {"instances": PAIRS[-1:], "parameters": {"truncation": True, "max_length": asked}}
    (answer,) = daemon.client.post("moods", body).ok().json()["predictions"]
    assert_ranked(answer, softmax(outputs_of(root / "moods", PAIRS[-1:], limit=limit)[0]))


@pytest.mark.parametrize(
    ("model", "parameters", "cause"),
    [
        ("miscounted", {}, "3 classes, but there are 2 labels"),
        ("latin", {}, "labels.txt is not UTF-8"),
        ("moods", {"candidate_labels": ["pets", "cars"]}, "only its own labels"),
        ("moods", {"max_length": 4}, "4 tokens leaves no room for a pair"),
    ],
)
def test_refusals_name_their_cause(daemon, model, parameters, cause):
    reply = daemon.client.post(model, {"instances": PAIRS[:1], "parameters": parameters})
    assert reply.status == 400 and cause in reply.json()["error"]


def test_each_token_is_labelled(daemon, root):
    body = {"inputs": SENTENCES, "parameters": {"ignore_labels": []}}
    answers = daemon.client.request("POST", "/models/tagger", body).ok().json()
    for answer, logits in zip(answers, outputs_of(root / "tagger", SENTENCES), strict=True):
        assert [found["entity"] for found in answer] == [TAGS[i] for i in logits[1:-1].argmax(1)]
        assert_close([found["score"] for found in answer], softmax(logits[1:-1]).max(1))


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("simple", [("PER", 0.575, "bo", 2, 4), ("LOC", 0.7, "##b", 4, 5), *PLACES]),
        ("first", [("PER", 0.6, "bob", 2, 5), *PLACES]),
        ("average", [("PER", 0.45, "bob", 2, 5), *PLACES]),
        ("max", [("LOC", 0.7, "bob", 2, 5), *PLACES]),
    ],
)
def test_tokens_are_grouped(daemon, strategy, expected):
    client = InferenceClient(f"{daemon.url}/models/lookup")
    found = client.token_classification(TAGGED, aggregation_strategy=strategy)
    assert [(x.entity_group, round(x.score, 4), x.word, x.start, x.end) for x in found] == expected


def test_numbers_in_quotes_stay_a_tensor(daemon):
    reply = daemon.client.post("lookup", {"instances": [["2", "3"]]}).ok()
    assert np.shape(reply.json()["predictions"]) == (1, 2, len(TAGS))
