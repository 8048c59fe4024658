"""The bundle: one zip file with a manifest, an int8 TFLite graph and plain arrays. It holds no code.

A flow model's bundle also holds its companions: small models for beacons, names and tunnels, each a bundle itself.
A reader passes over the parts and manifest keys that it does not know, so adding one needs no new format.
"""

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

from edgeids_models.companions import COMPANIONS, Companion
from edgeids_models.features import registry
from edgeids_models.features.encoder import Encoder
from edgeids_streams.records.flows import BENIGN, FLOW_CLASSES
from edgeids_streams.runtime.errors import UserError

FORMAT = 1
MAX_BYTES = 64 << 20
MAX_COMPANION_BYTES = 4 << 20
BUILTIN = Path(__file__).with_name("builtin.bundle")
MANIFEST = "manifest.json"
NETWORK = "network.tflite"
CENTRES = "centres.npz"
NOVELTY = "novelty.npz"
AUTOENCODER = "autoencoder.npz"  # A novelty detector of another type. A bundle has one of the two.
TREE = "tree.npz"
IMPUTER = "imputer.npz"

Arrays = dict[str, np.ndarray]


class TableSource(msgspec.Struct, frozen=True):
    """How the tables that a model learnt from were read, so that later ones are read alike."""

    label_column: str = ""
    benign_labels: tuple[str, ...] = ()
    left_out: dict[str, str] = {}  # Each column that is no input, with the reason.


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
    source: TableSource | None = None
    metrics: dict[str, Any] = {}
    parts: dict[str, str] = {}  # The SHA-256 of each.


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    parts: dict[str, bytes]

    @classmethod
    def load(cls, path: str | Path) -> "Bundle":
        try:
            with bundle_path(path).open("rb") as file:
                bundle = cls.parse(file.read(MAX_BYTES + 1))
            return bundle.with_companions() if path == "builtin" else bundle
        except OSError as error:
            raise UserError(f"cannot read the model {path}: {error.strerror}") from None
        except UserError as error:
            raise UserError(f"cannot use the model {path}: {error}") from None

    @classmethod
    def parse(cls, data: bytes, limit: int = MAX_BYTES) -> "Bundle":
        parts = unzip(data, limit)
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
        bundle = cls(manifest, parts)
        for companion in COMPANIONS.values():
            if manifest.kind == "flows" and companion.part in parts:
                bundle.companion(companion)
        return bundle

    @staticmethod
    def version_of(data: bytes) -> int:
        """Even of a bundle that this release cannot run. Raises UserError if it has none."""
        try:
            return int(msgspec.json.decode(unzip(data)[MANIFEST])["version"])
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise UserError(f"its manifest is missing or damaged: {error}") from None

    def changed(self, parts: dict[str, bytes] | None = None, **fields: Any) -> "Bundle":
        return Bundle(msgspec.structs.replace(self.manifest, **fields), self.parts | (parts or {}))

    def companion(self, companion: Companion) -> "Bundle":
        """The bundle's own version of a companion model, or the built-in one if it has none."""
        data = self.parts.get(companion.part) or companion.builtin.read_bytes()
        try:
            model = Bundle.parse(data, MAX_COMPANION_BYTES)
            _check_features(model.manifest, companion.features)
            if model.manifest.kind != "table" or model.manifest.classes != companion.classes:
                raise UserError(f"it must be a table model with the classes {', '.join(companion.classes)}")
        except UserError as error:
            raise UserError(f"its {companion.name} model cannot be used: {error}") from None
        return model

    def with_companion(self, companion: Companion, model: "Bundle") -> "Bundle":
        return self.changed({companion.part: model.to_bytes()})

    def with_companions(self) -> "Bundle":
        """A flow model with the built-in version of each companion that it lacks."""
        if self.manifest.kind != "flows":
            return self
        missing = [companion for companion in COMPANIONS.values() if companion.part not in self.parts]
        return self.changed({companion.part: companion.builtin.read_bytes() for companion in missing})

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
        _check_features(manifest, registry.NAMES)
        if manifest.classes[: len(FLOW_CLASSES)] != FLOW_CLASSES:
            raise UserError(f"a flow model's classes must begin with {', '.join(FLOW_CLASSES)}")


def _check_features(manifest: Manifest, known: tuple[str, ...]) -> None:
    if lacking := set(manifest.encoder.schema) - set(known):
        raise UserError(f"it takes the feature {min(lacking)!r}, which this release lacks; upgrade edgeids")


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
