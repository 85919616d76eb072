"""Raw columns to hashed rows."""

from streamml.features.settings import Features

__all__ = ["Features"]
