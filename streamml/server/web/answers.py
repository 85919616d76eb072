"""Predictions, straight from the model as it stands."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from streamml.base.protocol import PREDICT, Events
from streamml.core.arrow import texts_to_arrow, to_arrow
from streamml.core.errors import BadRowsError, InputError
from streamml.engine.pending import concat_predictions
from streamml.server.web.bodies import Body
from streamml.server.web.live_loop import is_refitted

# The rows for which the model is held at a time: a few milliseconds' worth.
_DICT_ROWS, _ARROW_ROWS, _REFITTED_ROWS = 1024, 8192, 512


def dumps(value: Any) -> bytes:
    return to_json(value, inf_nan_mode="null")


def answer_dicts(model: Any, body: Body) -> list[dict[str, Any]]:
    answers, reasons = [], {}
    for start in range(0, body.n_rows, _DICT_ROWS):
        with model._lock:
            target, classes = model.target, model.classes
            for row, x in enumerate(body.x[start : start + _DICT_ROWS], start):
                try:
                    answers.append(_answer(target, classes, model._predict_one(x)))
                except InputError as error:
                    reasons[row] = error.reasons[0] if isinstance(error, BadRowsError) else str(error)
    if reasons:
        raise BadRowsError(reasons)
    if body.id is None:
        return answers
    return [own if id is None else {"id": id, **own} for id, own in zip(body.id, answers, strict=True)]


def answer_batch(model: Any, body: Body) -> pa.RecordBatch:
    """The columns are the keys of `answer_dicts`. Classes are given as text."""
    pieces, reasons = [np.zeros((0, 1))], dict[int, str]()
    size = _REFITTED_ROWS if is_refitted(model) else _ARROW_ROWS
    for start in range(0, body.n_rows, size):
        block = body.x.slice(start, size)
        try:
            pieces.append(model.run(model.encode(block).data, Events.each_row(PREDICT, np.zeros(len(block)))))
        except BadRowsError as error:
            reasons |= {start + row: reason for row, reason in error.reasons.items()}
    if reasons:
        raise BadRowsError(reasons)
    values = concat_predictions(pieces)
    columns = {} if body.id is None else {"id": body.id}
    if model.target == "binary":
        columns |= {"prediction": to_arrow(values[:, 0] > 0.5), "probability": to_arrow(values[:, 0])}
    elif model.target == "regression":
        columns |= {"prediction": to_arrow(values[:, 0]), "probability": pa.nulls(len(values), pa.float64())}
    else:
        names, known = [str(label) for label in model.classes[: values.shape[1]]], values.max(axis=1) > 0
        columns["prediction"] = texts_to_arrow(names).take(to_arrow(values.argmax(axis=1), known))
        columns["probability"] = to_arrow(values.max(axis=1), known)
        if names:
            columns["probabilities"] = pa.StructArray.from_arrays(list(map(to_arrow, values.T)), names)
    return pa.record_batch(columns)


def to_stream(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write(batch)
    return sink.getvalue().to_pybytes()  # type: ignore[no-any-return]


def _answer(target: str, classes: Sequence[Hashable], values: Sequence[float]) -> dict[str, Any]:
    if target == "binary":
        return {"prediction": bool(values[0] > 0.5), "probability": values[0]}
    if target == "regression":
        return {"prediction": values[0], "probability": None}
    shares = dict(zip(classes, values, strict=False))
    best = max(shares, key=shares.__getitem__, default=None)
    named = {str(label): share for label, share in shares.items()}
    return {"prediction": best, "probability": shares.get(best), "probabilities": named}
