"""The kit: what retraining needs beside a bundle. It stays with the trainer."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from edgeids_models.bundle import BUILTIN, NETWORK, Bundle, bundle_path, pack_arrays, unpack_arrays, unzip, zipped
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.storage import write_atomically
from edgeids_trainer.nn.model import Model

FORMAT = 1
MAX_BYTES = 512 << 20


@dataclass(frozen=True)
class LabelledRows:
    """Encoded rows, one in each column of `quantized`, with their true classes."""

    quantized: np.ndarray
    label: np.ndarray

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: np.ndarray | slice) -> "LabelledRows":
        return LabelledRows(self.quantized[:, rows], self.label[rows])

    @classmethod
    def join(cls, *parts: "LabelledRows") -> "LabelledRows":
        return cls(np.hstack([part.quantized for part in parts]), np.concatenate([part.label for part in parts]))


@dataclass(frozen=True)
class Kit:
    """Fine-tuning goes over `rehearsal` again so as not to forget. The gate evaluates on the other two sets.

    `reference` was held out of training. `known` is the centres of the real attacks that were trained on.
    """

    model: Model
    rehearsal: LabelledRows
    reference: LabelledRows
    known: LabelledRows

    def to_bytes(self, bundle: Bundle) -> bytes:
        header = {"format": FORMAT, "architecture": self.model.architecture, "network": _fingerprint(bundle)}
        parts = {"kit.json": msgspec.json.encode(header), "weights.npz": pack_arrays(self.model.weights)}
        for name in ("rehearsal", "reference", "known"):
            rows = getattr(self, name)
            parts[f"{name}.npz"] = pack_arrays(
                {"levels": rows.quantized.astype(np.int8), "label": rows.label.astype(np.int16)}
            )
        return zipped(parts)

    @classmethod
    def parse(cls, data: bytes, bundle: Bundle) -> "Kit":
        parts = unzip(data, MAX_BYTES)
        try:
            header = msgspec.json.decode(parts.pop("kit.json"))
            if header["format"] != FORMAT:
                raise UserError(f"the kit has format {header['format']}, and this release reads {FORMAT}")
            if header["network"] != _fingerprint(bundle):
                raise UserError("the kit belongs to another bundle")
            arrays = {name.removesuffix(".npz"): unpack_arrays(part, MAX_BYTES) for name, part in parts.items()}
            model = Model(header["architecture"], arrays.pop("weights"))
            return cls(
                model,
                **{
                    name: LabelledRows(rows["levels"].astype(np.float32), rows["label"])
                    for name, rows in arrays.items()
                },
            )
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"the kit is damaged: {error}") from None


def _fingerprint(bundle: Bundle) -> str:
    return hashlib.sha256(bundle.parts[NETWORK]).hexdigest()


def kit_path(bundle: str | Path) -> Path:
    path = bundle_path(bundle)
    return Path(__file__).with_name("builtin.kit") if path == BUILTIN else path.with_name(path.name + ".kit")


def load(path: str | Path) -> tuple[Bundle, Kit]:
    bundle = Bundle.load(path)
    try:
        return bundle, Kit.parse(kit_path(path).read_bytes(), bundle)
    except OSError as error:
        raise UserError(f"retraining needs the kit that `train` wrote, {kit_path(path)}: {error.strerror}") from None


def save(path: str | Path, bundle: Bundle, kit: Kit) -> None:
    write(path, bundle, kit.to_bytes(bundle))


def read_bytes(path: str | Path) -> bytes | None:
    """The kit that lies beside a bundle, if there is one."""
    return kit_path(path).read_bytes() if kit_path(path).exists() else None


def write(path: str | Path, bundle: Bundle, kit_bytes: bytes | None) -> None:
    if kit_bytes:
        write_atomically(kit_path(path), kit_bytes)
    else:
        kit_path(path).unlink(missing_ok=True)  # It would be another model's.
    write_atomically(bundle_path(path), bundle.to_bytes())
