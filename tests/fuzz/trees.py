"""Changes one value inside a streamml file and seals it again, so that the checksum is no defence."""

import copy
import hashlib
import json
import math
import struct
from collections import defaultdict

import numpy as np
import pyarrow as pa

from streamml.core import model_file, packing

_PREFIX = struct.Struct("<8sIQ")
_WHOLE = [-(2**63), -(2**31), -2, -1, 0, 1, 2, 3, 28, 255, 65_536, 10**7]
_WHOLE += [2**28, 2**31 - 1, 2**40, 2**62, 2**63 - 1, 10**30]
_REAL = [math.nan, math.inf, -math.inf, -1e308, -1.0, 0.0, 5e-324, 0.5, 3.0, 1e6, 1e18, 1e308]
_STRANGERS = [None, True, -1, 7, 0.5, "", "x", [], [None], {"tuple": []}, {"dict": []}, {"float": "nan"}]


def seal(tree, blobs=(), version=model_file.FORMAT_VERSION):
    header = json.dumps({"blobs": list(map(len, blobs)), "content": tree}).encode()
    body = _PREFIX.pack(model_file.MAGIC, version, len(header)) + header + b"".join(blobs)
    return body + hashlib.sha256(body).digest()


class Sealed:
    """A file taken apart. Places are grouped by name, so that a long list is hit no more than a scalar."""

    def __init__(self, content):
        at = _PREFIX.size + _PREFIX.unpack_from(content)[2]
        header = json.loads(content[_PREFIX.size : at])
        self.root, self.blobs = [header["content"]], []
        for size in header["blobs"]:
            self.blobs.append(content[at : (at := at + size)])
        self.places = defaultdict(list)
        self._visit(self.root, 0, "")

    def mutated(self, rng):
        """What was changed, and the new file."""
        # Arrays have the most ways to go wrong, and settings come again in every model.
        weights = [self._weight(name, *places[0]) for name, places in self.places.items()]
        (name,) = rng.choices(list(self.places), weights)
        holder, key = rng.choice(self.places[name])
        before, blobs = holder[key], list(self.blobs)
        try:
            how, holder[key] = self._changed(copy.deepcopy(before), blobs, rng)
            return f"{name}: {how}", seal(self.root[0], blobs)
        finally:
            holder[key] = before

    def _weight(self, name, holder, key):
        if isinstance(holder[key], dict) and "array" in holder[key]:
            return 12
        return 1 if ".features" in name else 3

    def _visit(self, holder, key, name):
        self.places[name].append((holder, key))
        match holder[key]:
            case list(items) | {"tuple": items}:
                for at in range(len(items)):
                    self._visit(items, at, f"{name}[{at if len(items) < 6 else ''}]")
            case {"dict": pairs} | {"content": {"dict": pairs}}:
                for pair in pairs:
                    self._visit(pair, 1, f"{name}.{pair[0] if len(pairs) < 50 else '*'}")
                if pairs and not {"settings", "state"} & {name.rpartition(".")[2], str(pairs[0][0])}:
                    self._visit(pairs[-1], 0, f"{name}(key)")

    def _changed(self, node, blobs, rng):
        if rng.random() < 0.08:
            holder, key = rng.choice(rng.choice(list(self.places.values())))
            return f"swapped for {holder[key]!r:.60}", copy.deepcopy(holder[key])
        match node if rng.random() < 0.9 else None:
            case bool():
                new = not node
            case int():
                new = rng.choice([*_WHOLE, node - 1, node + 1, 2 * node, -node])
            case float() | {"float": _}:
                new = packing.pack(rng.choice(_REAL))[0]
            case str():
                new = rng.choice(["", node[:-1], node * 2, "\ud800", "\0", "x" * 100_000])
            case list(items) | {"tuple": items} | {"dict": items} if items:
                return _rearranged(items, rng), node
            case {"object": _}:
                node["object"] = rng.choice(_CLASSES)
                return f"named {node['object']}", node
            case {"array": blob} | {"bytes": blob} | {"arrow": blob} if rng.random() < 0.05:
                blob[rng.randrange(2)] = rng.choice([*_WHOLE, blob[1] - 8, blob[1] + 8, 2**34])
                return f"blob {blob}", node
            case {"array": _}:
                how, array = _changed_array(packing.unpack(node, blobs), rng)
                return how, _stored(array, blobs)
            case {"arrow": _}:
                how, table = _changed_table(packing.unpack(node, blobs), rng)
                return how, _stored(table, blobs)
            case {"bytes": _}:
                return "bytes changed", _stored(changed_bytes(packing.unpack(node, blobs), rng), blobs)
            case _:
                new = copy.deepcopy(rng.choice(_STRANGERS))
        return f"{node!r:.30} -> {new!r:.30}", new


_CLASSES = ["features.Features", "features.Encoder", "core.Stateful", "base.Model", "optim.SGD", "stats.Var"]


def changed_bytes(content, rng):
    """Flip, cut, drop, repeat or insert at some place."""
    at, size = rng.randrange(len(content) + 1), rng.choice([1, 1, 2, 4, 8, 40])
    head, piece, tail = content[:at], content[at : at + size], content[at + size :]
    flipped = bytes(byte ^ 1 << rng.randrange(8) for byte in piece)
    middle = rng.choice([flipped, b"", piece * 3, rng.randbytes(size), b"\xff" * size, b"\0" * size, None])
    return head if middle is None else head + middle + tail


def _stored(value, blobs):
    node, (blob,) = packing.pack(value)
    next(iter(node.values()))[0] = len(blobs)
    blobs.append(blob)
    return node


def _rearranged(items, rng):
    at, how = rng.randrange(len(items)), rng.choice(["one dropped", "one repeated", "emptied", "reversed"])
    items[:] = {
        "one dropped": items[:at] + items[at + 1 :],
        "one repeated": [*items, items[at]],
        "emptied": [],
        "reversed": items[::-1],
    }[how]
    return how


def _changed_array(array, rng):
    if array.size and rng.random() < 0.75:
        flat = array.reshape(-1)
        at = rng.choice([slice(None), rng.randrange(array.size), rng.choice([0, *np.flatnonzero(flat)])])
        if array.dtype.kind == "f":
            value = rng.choice(_REAL)
        else:
            top = int(flat.max())
            value = rng.choice([*_WHOLE[:-1], top + 1, top - 1, array.size])
        with np.errstate(all="ignore"):
            flat[at] = np.array(value).astype(array.dtype)
        return f"[{':' if isinstance(at, slice) else at}] = {value}", array
    array = np.atleast_1d(array)
    axis = rng.randrange(array.ndim)
    size = array.shape[axis]
    shapes = [(*array.shape[:axis], n, *array.shape[axis + 1 :]) for n in (0, 1, max(size - 1, 0), size + 1)]
    if rng.random() < 0.2:
        dtype = rng.choice(["float32", "float64", "int64", "uint8", "bool"])
        with np.errstate(all="ignore"):
            return f"as {dtype}", array.astype(dtype)
    shape = rng.choice([*shapes, (array.size,), (*array.shape, 1), ()])
    return f"shape {array.shape} -> {shape}", np.resize(array, shape)


def _changed_table(table, rng):
    if not table.num_columns or rng.random() < 0.3:
        return "rows cut", table.slice(0, rng.choice([0, 1, max(table.num_rows - 1, 0)]))
    at, value = rng.randrange(table.num_columns), rng.choice([None, "x", math.inf, -1, [1], "dropped"])
    if value == "dropped":
        return "a column dropped", table.remove_column(at)
    column = pa.array([value] * table.num_rows)
    return f"a column of {value!r}", table.set_column(at, table.schema.names[at], column)
