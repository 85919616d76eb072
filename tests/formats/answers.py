"""Answers as plain JSON data, and where they are kept."""

import json
from pathlib import Path

import numpy as np

from streamml.core.model_file import FORMAT_VERSION

ROOT = Path(__file__).parent
CURRENT = ROOT / f"v{FORMAT_VERSION}"


def plain(answer):
    """One flat dict of numbers and texts, by path."""
    if isinstance(answer, np.ndarray | np.generic):
        answer = answer.tolist()
    if not isinstance(answer, dict | list | tuple):
        return {"": answer}
    items = answer.items() if isinstance(answer, dict) else enumerate(answer)
    return {f"/{key}{path}": leaf for key, item in items for path, leaf in plain(item).items()}


def ask(case, model, rows):
    return plain([case.ask_one(model, x) for x in rows])


def write(path, record):
    path.write_text(json.dumps(record) + "\n")


def read(path):
    return json.loads(path.read_text())
