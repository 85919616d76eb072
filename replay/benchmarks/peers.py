"""Vowpal Wabbit and River on a table of raw columns, each told which columns are categories."""

import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

VW = [sys.executable, "-m", "vowpalwabbit", "--loss_function", "logistic", "-b", "22"]


def write_vw(batches: Iterable[pa.RecordBatch], label: str, path: Path, codes: Collection[str] = ()) -> Path:
    """Write VW's text format, with the shortest feature names that stay distinct."""
    with path.open("wb") as file:
        for batch in batches:
            frame = pl.DataFrame(batch)
            parts = [pl.when(pl.col(label).cast(pl.Boolean)).then(pl.lit("1 |")).otherwise(pl.lit("-1 |"))]
            for place, (name, dtype) in enumerate(frame.drop(label).schema.items()):
                text = pl.col(name).cast(pl.String)
                if dtype.is_numeric() and name not in codes:
                    parts.append(f"n{place}:" + text)
                else:
                    parts.append(f"{place}=" + text.str.replace_all(r"[ :|]", "_"))
            lines = frame.select(pl.concat_str(parts, separator=" ", ignore_nulls=True))
            lines.write_csv(file, include_header=False, quote_style="never")
    return path


def present_rows(table: pa.Table, codes: Collection[str] = ()) -> list[dict[str, Any]]:
    """Dicts as River needs them: no nulls, and codes as text."""
    return [
        {name: str(value) if name in codes else value for name, value in row.items() if value is not None}
        for row in table.to_pylist()
    ]


def river_pipeline(categories: Any) -> Any:
    """Scaled numbers and encoded categories into logistic regression with AdaGrad."""
    from river import compose, linear_model, optim, preprocessing

    numbers = compose.SelectType(int, float) | preprocessing.StandardScaler()
    return numbers + (compose.SelectType(str) | categories) | linear_model.LogisticRegression(optim.AdaGrad())


def row_by_row(model: Any, rows: Iterable[dict[str, Any]], labels: Iterable[Any]) -> list[float]:
    """Predict each row, then learn from it."""
    answers = []
    for x, y in zip(rows, labels, strict=True):
        answers.append(model.predict_proba_one(x)[True])
        model.learn_one(x, y)
    return answers


def log_loss(labels: Any, probabilities: Any) -> float:
    chance = np.where(labels, probabilities, 1 - np.asarray(probabilities))
    return float(-np.log(np.clip(chance, 1e-15, 1)).mean())
