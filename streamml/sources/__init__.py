"""Files, pipes and objects in memory, read as Arrow batches with positions."""

from streamml.sources.opening import open_source, read
from streamml.sources.protocol import Chunk, Position, ReadOptions, Reject, Source

__all__ = ["Chunk", "Position", "ReadOptions", "Reject", "Source", "open_source", "read"]
