"""Batch models, refitted on a bounded snapshot of the stream."""

from streamml.snapshot.buffers import Reservoir, Snapshot, Stratified, Window

__all__ = ["Reservoir", "Snapshot", "Stratified", "Window"]
