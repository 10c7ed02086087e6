"""Copies of the bundles of format 1, and ways to make stored bytes look like those of another library version."""

import hashlib
import io
import json
import shutil
import zipfile
from pathlib import Path

import msgspec
import numpy as np

from stream_cp.store.store import Store

FORMAT_1 = Path(__file__).parent / "format_1"


def released_store(name, folder):
    return Store(str(shutil.copytree(FORMAT_1 / name, folder / name)))


def rewrite(store, part, change):
    """Changes a part of the live bundle, and gives it the checksums that its writer would have."""
    folder = Path(store.url.removeprefix("file://")) / "models" / store.live().version
    (folder / part).write_bytes(data := change((folder / part).read_bytes()))
    manifest = json.loads((folder / "manifest.json").read_text()) | {"digest": ""}
    manifest["checksums"][part] = hashlib.sha256(data).hexdigest()
    manifest["digest"] = hashlib.sha256(json.dumps(manifest).encode()).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))


def in_skops(change):
    """A change to a stored part, which passes the name and bytes of each member of its skops file to `change`."""

    def changed(value):
        if isinstance(value, list):
            return [changed(each) for each in value]
        if isinstance(value, bytes) and value.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(value)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
                for name in old.namelist():
                    new.writestr(name, change(name, old.read(name)))
            return out.getvalue()
        # A part that is packed inside another is a short list.
        if isinstance(value, bytes) and value[:1] in (b"\x92", b"\x93", b"\x95") and b"PK\x03\x04" in value:
            return msgspec.msgpack.encode(changed(msgspec.msgpack.decode(value)))
        return value

    return changed


def in_nodes(change):
    """A change to a stored part, which passes each tree's nodes to `change`."""

    def member(name, data):
        if name.endswith(".npy") and (array := np.load(io.BytesIO(data))).dtype.names:
            np.save(out := io.BytesIO(), change(array))
            return out.getvalue()
        return data

    return in_skops(member)


def with_another_layout(nodes):
    """A field is added in front, the others are reversed, and one that predictions do not need is renamed."""
    names = {name: "loss" if name in ("impurity", "gain") else name for name in nodes.dtype.names[::-1]}
    fields = [(new, nodes.dtype[old]) for old, new in names.items()]
    other = np.zeros(len(nodes), [("split_kind", "i1"), *fields])
    for old, new in names.items():
        other[new] = nodes[old]
    return other
