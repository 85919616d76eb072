"""A replay on Dask: one model over partitions of the stream, or several models over the workers."""

from streamml.engine.scale_out.starting import scale_out

__all__ = ["scale_out"]
