"""Signs and verifies whatever commands an agent. It does no I/O.

A signed message is: "EIDS", a format byte, the key's 8-byte id, a 64-byte Ed25519 signature, the payload.
The signature covers a purpose as well, so a message is good only for the group or agent that it was meant for.
"""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from edgeids_models.bundle import MAX_BYTES, Bundle
from edgeids_streams.runtime.errors import UserError

MAGIC = b"EIDS\x01"
_KEY_ID_BYTES = 8
_SIGNATURE_BYTES = 64
_SIGNATURE_START = len(MAGIC) + _KEY_ID_BYTES
_PAYLOAD_START = _SIGNATURE_START + _SIGNATURE_BYTES
_KEY_BYTES = 32
_PUBLIC_KEY_PEM = re.compile(rb"-----BEGIN PUBLIC KEY-----([A-Za-z0-9+/=\s]+)-----END PUBLIC KEY-----")
_ED25519_DER_PREFIX = bytes.fromhex("302a300506032b6570032100")  # RFC 8410 allows no other.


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


def _key_id(raw_key: bytes) -> bytes:
    return hashlib.sha256(raw_key).digest()[:_KEY_ID_BYTES]


def _raw_public_key(pem: bytes) -> bytes:
    """The library's reader of PEM knows every kind of key, and would take 1.6 MB of a gateway's memory."""
    found = _PUBLIC_KEY_PEM.search(pem)
    try:
        der = base64.b64decode(found[1]) if found else b""
    except ValueError:
        der = b""
    if der[:-_KEY_BYTES] != _ED25519_DER_PREFIX:
        raise UserError("a key for --trust must be the trainer's signing-key.pub, an Ed25519 key in PEM")
    return der[-_KEY_BYTES:]


def _signed_bytes(purpose: str, payload: bytes) -> bytes:
    return MAGIC + purpose.encode() + b"\0" + payload


def sign(key: Ed25519PrivateKey, purpose: str, payload: bytes) -> bytes:
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    raw_key = key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
    return MAGIC + _key_id(raw_key) + key.sign(_signed_bytes(purpose, payload)) + payload


class Trust:
    """The public keys, in PEM, whose signatures an agent accepts."""

    def __init__(self, keys: Iterable[bytes]) -> None:
        self._keys = {_key_id(raw): Ed25519PublicKey.from_public_bytes(raw) for raw in map(_raw_public_key, keys)}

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
