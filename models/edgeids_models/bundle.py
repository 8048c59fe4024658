"""The bundle: one zip file with a manifest, an int8 TFLite graph and plain arrays. It holds no code."""

import hashlib
import io
import math
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from edgeids_models.features import registry
from edgeids_models.inference.encoder import Encoder
from edgeids_streams.records.flows import BENIGN, FLOW_CLASSES
from edgeids_streams.runtime.errors import UserError

FORMAT = 1
MAX_BYTES = 64 << 20
BUILTIN = Path(__file__).with_name("builtin.bundle")
MANIFEST, NETWORK = "manifest.json", "network.tflite"
CENTRES, NOVELTY, TREE, IMPUTER = "centres.npz", "novelty.npz", "tree.npz", "imputer.npz"

Arrays = dict[str, np.ndarray]


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    version: int = 1
    undone_at: int = 0  # The last version that undid something, by a rollback or a revoked label.
    recipe: str
    kind: Literal["flows", "table"]
    classes: tuple[str, ...]
    encoder: Encoder
    sigma: float = 250.0  # Of the kernel distance, for inputs from 0 to 1.
    threshold: float = 0.5  # The score from which a row is an attack.
    novelty_threshold: float | None = None
    metrics: dict[str, Any] = {}
    parts: dict[str, str] = {}  # Each one's SHA-256.


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    parts: dict[str, bytes]

    @classmethod
    def load(cls, path: str | Path) -> "Bundle":
        try:
            with bundle_path(path).open("rb") as file:
                return cls.parse(file.read(MAX_BYTES + 1))
        except OSError as error:
            raise UserError(f"cannot read the model {path}: {error.strerror}") from None
        except UserError as error:
            raise UserError(f"cannot use the model {path}: {error}") from None

    @classmethod
    def parse(cls, data: bytes) -> "Bundle":
        parts = unzip(data)
        try:
            text = parts.pop(MANIFEST)
            if (found := msgspec.json.decode(text)["format"]) != FORMAT:
                raise UserError(f"it has format {found}, and this release reads {FORMAT}; upgrade edgeids")
            manifest = msgspec.json.decode(text, type=Manifest)
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise UserError(f"its manifest is missing or damaged: {error}") from None
        if _hashes(parts) != manifest.parts or NETWORK not in parts:
            raise UserError("its parts are not those that its manifest lists")
        _check_inputs(manifest)
        return cls(manifest, parts)

    def changed(self, parts: dict[str, bytes] | None = None, **fields: Any) -> "Bundle":
        return Bundle(msgspec.structs.replace(self.manifest, **fields), self.parts | (parts or {}))

    def to_bytes(self) -> bytes:
        manifest = msgspec.structs.replace(self.manifest, parts=_hashes(self.parts))
        return zipped({MANIFEST: msgspec.json.encode(manifest), **self.parts})

    def arrays(self, part: str) -> Arrays | None:
        return unpack_arrays(self.parts[part]) if part in self.parts else None


def bundle_path(name: str | Path) -> Path:
    return BUILTIN if name == "builtin" else Path(name)


def _hashes(parts: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in sorted(parts.items())}


def _check_inputs(manifest: Manifest) -> None:
    if len(manifest.classes) < 2 or manifest.classes[0] != BENIGN:
        raise UserError(f"its classes must be {BENIGN} and at least one more")
    if any(len(scale.knots) < 2 for scale in manifest.encoder.scales):
        raise UserError("its encoder is damaged")
    if manifest.kind == "flows":
        if lacking := set(manifest.encoder.schema) - set(registry.NAMES):
            raise UserError(f"it takes the feature {min(lacking)!r}, which this release lacks; upgrade edgeids")
        if manifest.classes != FLOW_CLASSES:
            raise UserError(f"a flow model's classes must be {', '.join(FLOW_CLASSES)}")


def zipped(parts: dict[str, bytes]) -> bytes:
    """The same parts always give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(parts.items()):
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unzip(data: bytes, limit: int = MAX_BYTES) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if max(len(data), sum(part.file_size for part in archive.infolist())) > limit:
                raise UserError(f"it is over the limit of {limit >> 20} MB")
            return {part.filename: archive.open(part).read(part.file_size + 1) for part in archive.infolist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError) as error:
        raise UserError(f"it is damaged, or no bundle: {error}") from None


def pack_arrays(arrays: Arrays) -> bytes:
    """An .npz file."""
    parts = {}
    for name, array in arrays.items():
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
        parts[name + ".npy"] = buffer.getvalue()
    return zipped(parts)


def unpack_arrays(data: bytes, limit: int = MAX_BYTES) -> Arrays:
    arrays = {}
    for name, part in unzip(data, limit).items():
        buffer = io.BytesIO(part)
        try:
            np.lib.format.read_magic(buffer)
            shape, _, dtype = np.lib.format.read_array_header_1_0(buffer)
            # Not np.load, which would allocate whatever size the header claims.
            array = np.frombuffer(part, dtype, math.prod(shape), buffer.tell())
        except ValueError as error:
            raise UserError(f"its array {name} is damaged: {error}") from None
        arrays[name.removesuffix(".npy")] = array.reshape(shape)
    return arrays
