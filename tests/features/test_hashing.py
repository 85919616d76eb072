import mmh3
import numpy as np
import pyarrow as pa
import pytest

from streamml import Features
from streamml.features.encoder import Encoder
from streamml.features.strings import Strings, hash_strings
from streamml.features.words import split_words


@pytest.mark.parametrize("seed", [0, 1, 0x9747B28C, 0xFFFFFFFF])
def test_murmur3_equals_mmh3(seed):
    rng = np.random.default_rng(seed)
    texts = [rng.bytes(size) for size in range(1, 70) for _ in range(20)]
    keys = np.empty(len(texts))
    hash_strings(*Strings.from_texts(texts), seed, keys)
    assert keys.tolist() == [mmh3.hash(text, seed, signed=False) for text in texts]


def test_hashed_inner_products_are_unbiased_with_variance_falling_as_one_over_m():
    a, b = np.random.default_rng(0).uniform(0.5, 1.5, (2, 40))
    tokens = pa.array([[f"{trial}/{place}" for place in range(40)] for trial in range(4000)])
    keys = Encoder(Features()).rows(pa.record_batch({"bag": tokens}))[0].keys.reshape(-1, 40).astype(np.int64)
    signs = 1 - 2 * (keys >> 31)
    for m in (16, 64, 256):
        hashed = [
            np.bincount(slots, sign * a, m) @ np.bincount(slots, sign * b, m)
            for slots, sign in zip(keys % m, signs, strict=True)
        ]
        variance = (
            (a @ a) * (b @ b) + (a @ b) ** 2 - 2 * (a * a) @ (b * b)
        ) / m  # Weinberger et al., lemma 2
        assert abs(np.mean(hashed) - a @ b) < 4 * np.sqrt(variance / len(hashed))
        assert np.var(hashed) == pytest.approx(variance, rel=0.1)


def test_any_bytes_split_into_valid_words():
    rng = np.random.default_rng(0)
    texts = [rng.bytes(size) for size in rng.integers(60, size=2000)]
    words, starts = split_words(Strings.from_texts(texts))
    assert len(starts) == len(texts) + 1
    assert all(word and "\ufffd" not in word for word in words.to_texts())
