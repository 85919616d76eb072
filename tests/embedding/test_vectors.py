import numpy as np
import pytest

from streamml import InputError
from streamml.core.model_file import dumps
from streamml.embedding import GloVe, Word2Vec
from streamml.embedding.kernel import BIAS, NOISE_WRITTEN, TOKENS, _pair_key

RNG = np.random.default_rng(0)
# Each text draws on one of five groups of ten words.
TEXTS = [" ".join(f"g{at % 5}w{word}" for word in RNG.integers(10, size=12)) for at in range(1500)]
both = pytest.mark.parametrize("cls", [Word2Vec, GloVe])


def learned(cls, texts=TEXTS, **settings):
    model = cls(
        **{"dimensions": 12, "max_words": 200} | ({"max_pairs": 5000} if cls is GloVe else {}) | settings
    )
    model.learn_many(texts)
    return model


@both
def test_neighbours_come_from_the_same_group_despite_a_flood_of_rare_words(cls):
    model = learned(cls, [f"{text} rare{at}" for at, text in enumerate(TEXTS)])
    assert len(model.vocabulary) == 50
    for word in model.vocabulary:
        assert {near[:2] for near, _ in model.most_similar(word, 5)} == {word[:2]}


def test_most_similar_is_the_cosine_of_a_sum_of_unit_vectors():
    model = learned(Word2Vec)
    units = {word: model.vector(word) / np.linalg.norm(model.vector(word)) for word in model.vocabulary}
    aim = units.pop("g0w0") + units.pop("g1w0") - units.pop("g0w1")
    cosines = {word: unit @ aim / np.linalg.norm(aim) for word, unit in units.items()}
    found = model.most_similar(["G0W0", "g1w0", "unknown"], 100, negative="g0w1")
    assert dict(found) == pytest.approx(cosines, abs=1e-5)
    assert [cosine for _, cosine in found] == sorted(dict(found).values(), reverse=True)


def test_noise_words_follow_counts_to_the_power_three_quarters():
    model = learned(Word2Vec, ["often " * 16 + "seldom"] * 3000, max_words=2000, window=1)
    often, seldom = np.bincount(model._noise[: model._counters[NOISE_WRITTEN]])
    assert often / seldom == pytest.approx(8, rel=0.15)


def test_glove_counts_pairs_by_distance_and_fits_their_logarithms():
    model = learned(GloVe, ["a b c a", "d b", "d c", "d c"] * 50, min_count=1, window=2, x_max=10)
    model.refine(300)
    rows = {word: model._lexicon.row_of(word) for word in "abcd"}
    for (first, second), count in {"ab": 75, "ac": 75, "bc": 50, "bd": 50, "cd": 100}.items():
        i, j = rows[first], rows[second]
        (pair,) = model._pairs.rows_of(np.array([_pair_key(model._lexicon.directory, i, j)]))
        assert model._pairs.counts[pair, 0] == count
        frequencies = model._lexicon.counts[[i, j], 0].prod() / model._counters[TOKENS]
        score = (
            model._vectors[2 * i] @ model._vectors[2 * j + 1] + model._extras[[2 * i, 2 * j + 1], BIAS].sum()
        )
        assert score + np.log(frequencies) == pytest.approx(np.log(count), abs=0.01)


@both
def test_unknown_words_get_zeros_and_empty_or_bad_documents_change_nothing(cls):
    model = learned(cls, TEXTS[:200])
    before = dumps(model)
    model.learn_many(["", None, "..."])
    with pytest.raises(InputError, match="needs words in order"):
        model.learn_many(["g0w0 g0w1", {"g0w0": 2}])
    assert dumps(model) == before
    assert not model.vector("unknown").any()
    assert model.most_similar("unknown") == []
    mean = (2 * model.vector("g0w0") + model.vector("g1w1")) / 3
    assert list(model.transform_one("g0w0 unknown g1w1 g0w0").values()) == pytest.approx(mean, abs=1e-6)


@both
def test_the_highest_rate_stays_finite(cls):
    words = np.random.default_rng(1).zipf(1.1, (300, 100)).astype(str).tolist()
    model = learned(cls, [*words, "same " * 500], lr=1, min_count=1, dimensions=100, max_words=3000)
    assert np.isfinite(model._vectors).all()


def test_export_is_word2vecs_text_format(tmp_path):
    model = learned(Word2Vec, [["été", "new york\n", "été"]] * 6 + [["rare"]])
    model.export(tmp_path / "vectors.txt")
    header, *lines = (line.split(" ") for line in (tmp_path / "vectors.txt").read_text("utf-8").splitlines())
    assert (header, [line[0] for line in lines]) == (["2", "12"], ["été", "new_york_"])
    np.testing.assert_array_equal(np.array(lines[0][1:], np.float32), model.vector("été"))


def test_a_loaded_noise_word_outside_the_table_is_refused():
    model = learned(Word2Vec, [])
    with pytest.raises(InputError, match="out of bounds"):
        model._restore({"_noise": model._noise + 200})
