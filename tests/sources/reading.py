"""Reading a source to the end, as the tests compare it."""

import contextlib
import json
from typing import NamedTuple

from streamml.sources import ReadOptions, open_source


class Outcome(NamedTuple):
    rows: list  # without absent values
    places: list
    rejects: list
    notes: list

    def column(self, name):
        return [row.get(name) for row in self.rows]

    @property
    def rejected_lines(self):
        return [reject.line for reject in self.rejects]


def outcome_of(chunks):
    outcome = Outcome([], [], [], [])
    for chunk in chunks:
        for at, row in enumerate(chunk.batch.to_pylist()):
            outcome.rows.append({name.lower(): value for name, value in row.items() if value is not None})
            outcome.places.append(chunk.locate(at))
        outcome.rejects.extend(chunk.rejects)
        outcome.notes.extend(chunk.notes)
    return outcome


def chunks_of(source, position=None, **options):
    """The position goes through JSON, as it does in a checkpoint."""
    position = json.loads(json.dumps(position))
    with contextlib.closing(open_source(source, ReadOptions(**options), position)) as chunks:
        return list(chunks)


def read_all(source, position=None, **options):
    return outcome_of(chunks_of(source, position, **options))
