"""Word vectors learned from a stream of texts."""

from streamml.embedding.models import GloVe, Word2Vec

__all__ = ["GloVe", "Word2Vec"]
