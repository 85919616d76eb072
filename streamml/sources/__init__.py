"""Files, pipes and objects in memory, read as Arrow batches with positions."""

from streamml.sources.protocol import Chunk, Position, ReadOptions, Reject, Source

__all__ = ["Chunk", "Position", "ReadOptions", "Reject", "Source"]
