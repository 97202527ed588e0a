from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linkmine as lm
from benchmarks.accuracy import evaluate_search_on_cacm
from linkmine.rank import SearchIndex

texts = st.lists(st.sampled_from(["tea", "jam", "rye", "fig", "nut"]), max_size=8)


@given(st.lists(texts, min_size=1, max_size=8), texts)
def test_scores_follow_their_formulas(documents, query):
    n, mean_length = len(documents), np.mean(list(map(len, documents)))
    document_frequencies = {
        word: sum(word in words for words in documents) for words in documents for word in words
    }

    def compute_bm25(words):
        return sum(
            log(1 + (n - document_frequencies[word] + 0.5) / (document_frequencies[word] + 0.5))
            * words.count(word)
            * 2.2
            / (words.count(word) + 1.2 * (0.25 + 0.75 * len(words) / mean_length))
            for word in query
            if word in words
        )

    def compute_tfidf(words):
        weights = np.array(
            [
                (1 + log(words.count(w))) * (1 + log(n / document_frequencies[w]))
                if w in words
                else 0
                for w in document_frequencies
            ]
        )
        return weights / (np.linalg.norm(weights) or 1)

    for scoring, score in (
        ("bm25", compute_bm25),
        ("tfidf", lambda words: compute_tfidf(words) @ compute_tfidf(query)),
    ):
        index = SearchIndex(dict(enumerate(map(" ".join, documents))), scoring=scoring)
        actual = dict(index.search(" ".join(query), 99).table.select("node", "text_score").rows())
        assert actual == pytest.approx(
            {i: score(words) for i, words in enumerate(documents) if score(words)}, rel=1e-5
        )


@pytest.mark.parametrize("rerank", ["pagerank", "hits", "neighbours"])
def test_reranking_breaks_ties_in_text_score(rerank):
    pages = {"plain": "tea", "cited": "tea", "fan": "tea", "other": "tea", "aside": "jam"}
    links = lm.Graph.from_edges([("fan", "cited"), ("other", "cited"), ("gone", "plain")])
    assert lm.rank.search(pages, "tea", links, rerank=rerank).table["node"][0] == "cited"
    assert lm.rank.search(pages, "tea", links, rerank="none").table["node"][0] == "plain"
    assert lm.rank.search(pages, "nothing", links, rerank=rerank).table.is_empty()


def test_smart_citations_point_from_newer_to_older_documents(write_file):
    text = ".I 1\n.T\nNew tea\n.B\nCACM May, 1970\n.X\n2\t5\t1\n1\t5\t1\n"
    text += ".I 2\n.T\nOld\n.B\nCACM June, 1960\n.X\n1\t5\t2\n"
    documents = lm.read_documents(write_file(text, "tiny.all"))
    assert (documents.texts.to_list(), documents.links.to_polars().rows()) == (
        ["New tea", "Old"],
        [(1, 2)],
    )


def test_the_default_is_the_best_on_cacm(real_data):
    assert lm.read_documents(real_data / "graphs/cacm/cacm.all.gz").links.n_edges == 2720
    scores = {
        rerank: evaluate_search_on_cacm(real_data, "bm25", rerank)[0]
        for rerank in ("none", "neighbours", "pagerank", "hits")
    }
    assert max(scores, key=scores.get) == "neighbours"
    assert scores["none"] > 0.33


@pytest.mark.parametrize(
    ("content", "expected_id"),
    [
        ("text\nblack coffee is bad\ngreen tea is good\n", 2),
        ("Tea is good\nblack coffee is very bad\n", 1),
        ("coffee\ntea\n", 2),
        ("author_id,id,title\n2,1,tea\n3,2,pots\n1,3,coffee\n", 1),
        ("user_id,post_id,title\n5,8,tea\n5,9,pots\n", 8),
    ],
)
def test_id_and_text_columns_are_inferred(tmp_path, content, expected_id):
    (path := tmp_path / "documents.csv").write_text(content)
    assert SearchIndex(path).search("tea").table["node"].to_list() == [expected_id]


def test_duplicate_ids_and_weight_without_reranking_raise(tmp_path):
    (path := tmp_path / "documents.csv").write_text("user_id,title\n5,tea\n5,pots\n")
    with pytest.raises(lm.InputError, match=r"'user_id' has duplicate values.*--id"):
        SearchIndex(path)
    with pytest.raises(lm.InputError, match="is for reranking"):
        SearchIndex({"a": "tea"}).search("tea", weight=2)
