"""Signs and verifies whatever commands an agent. It does no I/O.

A signed message is: "EIDS", a format byte, the key's 8-byte id, a 64-byte Ed25519 signature, the payload.
The signature covers a purpose as well, so a message is good only for the group or agent that it was meant for.
"""

import hashlib
from collections.abc import Iterable, Mapping

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from edgeids_models.bundle import MAX_BYTES, Bundle
from edgeids_streams.runtime.errors import UserError

MAGIC = b"EIDS\x01"
_KEY_ID_BYTES = 8
_SIGNATURE_BYTES = 64
_SIGNATURE_START = len(MAGIC) + _KEY_ID_BYTES
_PAYLOAD_START = _SIGNATURE_START + _SIGNATURE_BYTES


def model_purpose(group: str) -> str:
    return f"model/{group}"


def label_purpose(agent: str) -> str:
    return f"label/{agent}"


def command_purpose(agent: str) -> str:
    return f"command/{agent}"


def trial_purpose(agent: str) -> str:
    """A candidate that one agent is to run in shadow. It cannot be passed off as a published model."""
    return f"trial/{agent}"


def unverified_payload(message: bytes) -> bytes:
    """Only for choosing which purpose to verify, or for reading what this trainer signed itself."""
    return message[_PAYLOAD_START:]


def _key_id(key: Ed25519PublicKey) -> bytes:
    raw = key.public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw)
    return hashlib.sha256(raw).digest()[:_KEY_ID_BYTES]


def _signed_bytes(purpose: str, payload: bytes) -> bytes:
    return MAGIC + purpose.encode() + b"\0" + payload


def sign(key: Ed25519PrivateKey, purpose: str, payload: bytes) -> bytes:
    return MAGIC + _key_id(key.public_key()) + key.sign(_signed_bytes(purpose, payload)) + payload


class Trust:
    """The public keys, in PEM, whose signatures an agent accepts."""

    def __init__(self, keys: Iterable[bytes]) -> None:
        self._keys: dict[bytes, Ed25519PublicKey] = {}
        for text in keys:
            try:
                key = serialization.load_pem_public_key(text)
            except (ValueError, UnsupportedAlgorithm):
                key = None
            if not isinstance(key, Ed25519PublicKey):
                raise UserError("a key for --trust must be the trainer's signing-key.pub, an Ed25519 key in PEM")
            self._keys[_key_id(key)] = key

    def verify(self, purpose: str, message: bytes) -> tuple[str, bytes]:
        """The id of the key that signed it, and its payload."""
        if len(message) > MAX_BYTES:
            raise UserError(f"it is over the limit of {MAX_BYTES >> 20} MB")
        if not message.startswith(MAGIC):
            raise UserError("it is not signed")
        key_id = message[len(MAGIC) : _SIGNATURE_START]
        signature = message[_SIGNATURE_START:_PAYLOAD_START]
        payload = message[_PAYLOAD_START:]
        if key_id not in self._keys:
            raise UserError("it is signed by a key that is not trusted")
        try:
            self._keys[key_id].verify(signature, _signed_bytes(purpose, payload))
        except InvalidSignature:
            raise UserError("its signature is wrong: it was altered, cut short, or meant for another") from None
        return key_id.hex(), payload

    def bundle(self, message: bytes, group: str, kind: str, newest: Mapping[str, int]) -> tuple[str, Bundle]:
        """A bundle of this kind for this group, and newer than the `newest` accepted under its key."""
        key_id, payload = self.verify(model_purpose(group), message)
        bundle = Bundle.parse(payload)
        version = bundle.manifest.version
        if version <= newest.get(key_id, 0):
            raise UserError(f"its version, {version}, is not above {newest[key_id]}, which was already taken")
        if bundle.manifest.kind != kind:
            raise UserError(f"version {version} takes {bundle.manifest.kind}, and this agent reads {kind}")
        return key_id, bundle
