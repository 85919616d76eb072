"""The API as OpenAPI 3.1, and as a page that needs no scripts."""

import json
from collections.abc import Iterator
from typing import Any

from streamml.report.page import Html, page, paragraph, section, table
from streamml.server.web.bodies import ARROW, JSON

_FIELDS: dict[str, dict[str, Any]] = {
    "x": {"type": "object", "description": "Raw columns by name. Null means absent."},
    "id": {"type": ["string", "integer"], "description": "Identifies the event, so a retry counts once."},
    "y": {"type": ["boolean", "number", "string"], "description": "The label."},
    "w": {"type": "number", "minimum": 0, "description": "The sample weight, 1 by default."},
    "prediction": {
        "type": ["boolean", "number", "string", "null"],
        "description": "Whether it is positive, the likeliest class, or the number.",
    },
    "probability": {
        "type": ["number", "null"],
        "description": "Of the positive label, or of the likeliest of many classes. Null for a number.",
    },
    "probabilities": {"type": "object", "description": "Of each class, if there are many."},
    "accepted": {"type": "integer", "description": "The number of rows, which are now on disk."},
    "error": {"type": "string", "description": "The cause and the remedy."},
    "rows": {"type": "object", "description": "Why each of the first bad rows is bad, by its index from 0."},
}
_EXAMPLE = {"x": {"site": "news", "price": 3.2}, "id": "e17", "y": True}
# Needed and optional fields.
_SHAPES = {
    "predict": (["x"], ["id", "w"]),
    "label": (["id", "y"], []),
    "learn": (["x", "y"], ["id", "w"]),
    "prediction": (["prediction", "probability"], ["id", "probabilities"]),
    "receipt": (["accepted"], []),
    "error": (["error"], ["rows"]),
}
_POSTS = {
    "predict": ("Predict. With an id, the event is kept and waits for its label.", "prediction"),
    "label": ("Give the label of an event that /predict was asked about.", "receipt"),
    "learn": ("Learn from a row whose label is known.", "receipt"),
}
_GETS = {
    "/health": ("200 while the server can accept events, else 503. It needs no token.", JSON),
    "/metrics": ("Rates, latency, scores, pending events and drift, for Prometheus.", "text/plain"),
    "/model": ("The model as a file, with all that was accepted so far.", "application/octet-stream"),
    "/": ("The live report.", "text/html"),
    "/openapi.json": ("This description, for tools.", JSON),
}
_ERRORS = {
    "400": "The body is not JSON or Arrow.",
    "401": "The token is missing or wrong.",
    "403": "The request came from a web page, or names another host.",
    "408": "The body took too long to arrive.",
    "413": "The body is too large.",
    "415": f"The Content-Type is neither {JSON} nor {ARROW}.",
    "422": "A row is bad. Nothing was changed.",
    "429": "The queue is full. Nothing was changed; retry soon.",
    "503": "The disk cannot be written. Retry with the same ids.",
}
_SUMMARY = "Predictions from a model that goes on learning. Each POST takes an object, a list or Arrow."


def document() -> dict[str, Any]:
    paths: dict[str, Any] = {f"/{action}": {"post": _post(action)} for action in _POSTS}
    for path, (text, kind) in _GETS.items():
        paths[path] = {"get": {"summary": text, "responses": {"200": _content("Done.", {kind: {}})}}}
    schemas = {
        name: {
            "type": "object",
            "required": needed,
            "properties": {field: _FIELDS[field] for field in needed + optional},
            "additionalProperties": False,
        }
        for name, (needed, optional) in _SHAPES.items()
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamml", "version": "1", "description": _SUMMARY},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}, {}],
    }


def docs_page() -> bytes:
    others = section("GET", table(["path", "gives"], [(path, text) for path, (text, _) in _GETS.items()]))
    errors = section("Errors", table(["status", "means"], _ERRORS.items()), _fields("error", "Answer"))
    return page("streamml API", _SUMMARY, [*_post_sections(), others, errors]).encode()


def _post(action: str) -> dict[str, Any]:
    text, answer = _POSTS[action]
    body = {JSON: {"schema": _one_or_many(action), "example": _example(action)}, ARROW: {}}
    done = {JSON: {"schema": _one_or_many(answer)}, ARROW: {}}
    if answer == "receipt":
        done = {JSON: {"schema": _schema(answer)}}
    errors = {status: _content(why, {JSON: {"schema": _schema("error")}}) for status, why in _ERRORS.items()}
    return {
        "operationId": action,
        "summary": text,
        "requestBody": {"required": True, "content": body},
        "responses": {"200": _content("Done.", done), **errors},
    }


def _content(description: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": content}


def _schema(name: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{name}"}


def _one_or_many(name: str) -> dict[str, Any]:
    return {"oneOf": [_schema(name), {"type": "array", "items": _schema(name)}]}


def _example(action: str) -> dict[str, Any]:
    needed, optional = _SHAPES[action]
    return {field: value for field, value in _EXAMPLE.items() if field in needed + optional}


def _post_sections() -> Iterator[Html]:
    for action, (text, answer) in _POSTS.items():
        parts = paragraph(text), paragraph(f"Example: {json.dumps(_example(action))}")
        yield section(f"POST /{action}", *parts, _fields(action, "Request"), _fields(answer, "Answer"))


def _fields(shape: str, caption: str) -> Html:
    needed, optional = _SHAPES[shape]
    rows = [(f, "yes" if f in needed else "no", _FIELDS[f]["description"]) for f in needed + optional]
    return table(["field", "always", "means"], rows, caption=caption)
