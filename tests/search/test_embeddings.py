"""Real sentence embeddings are clustered, and a few of their values are far larger than others."""

import pydoc_data.topics
import re

import numpy as np
import pytest
from support.neighbours import assert_same, bytes_at_any_size, directly

import cachegemm

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES, WORDS, BATCH = 2000, 7, 200


@pytest.fixture(scope="module")
def embeddings():
    """Embed the openings of the sentences of Python's own help, some of which repeat."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
        model = transformers.AutoModel.from_pretrained(MODEL).eval()
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be fetched: {error}")
    text = " ".join(pydoc_data.topics.topics.values())
    clauses = (re.findall(r"[A-Za-z]+", x) for x in re.split(r"[.,:;]\s", text))
    sentences = [" ".join(x[:WORDS]) for x in clauses if len(x) >= 4][:SENTENCES]
    means = []
    with torch.no_grad():
        for first in range(0, SENTENCES, BATCH):
            batch = sentences[first : first + BATCH]
            tokens = tokenizer(
                batch, padding=True, truncation=True, max_length=10, return_tensors="pt"
            )
            mask = tokens["attention_mask"][..., None]
            means.append((model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1))
    return torch.cat(means).numpy()


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@bytes_at_any_size()
def test_sentence_embeddings(embeddings, metric):
    queries, points = embeddings[::70], embeddings
    assert points.shape == (SENTENCES, 384)
    distances, indices = directly(queries, points, 10, metric)
    assert_same(cachegemm.nearest(queries, points, 10, metric=metric), (distances, indices))
    packed = cachegemm.pack(points, trans_b=True)
    for m in (1, len(queries)):
        found = cachegemm.nearest(queries[:m], packed, 10, metric=metric)
        assert_same(found, (distances[:m], indices[:m]))
    if metric != "dot":
        neighbors = pytest.importorskip("sklearn.neighbors")
        model = neighbors.NearestNeighbors(algorithm="brute", metric=metric).fit(
            points.astype(float)
        )
        np.testing.assert_allclose(distances, model.kneighbors(queries, 10)[0], atol=1e-6)
