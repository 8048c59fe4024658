"""The trainer's signing key, made on its first start."""

from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.storage import write_atomically

PRIVATE, PUBLIC = "signing-key", "signing-key.pub"


def signing_key(folder: Path) -> Ed25519PrivateKey:
    path, pem = folder / PRIVATE, serialization.Encoding.PEM
    if not path.exists():
        text = Ed25519PrivateKey.generate().private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_atomically(path, text, 0o600)
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise UserError(f"{path} is not an Ed25519 private key in PEM; restore it from a backup")
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    if not (folder / PUBLIC).exists() or (folder / PUBLIC).read_bytes() != public:
        write_atomically(folder / PUBLIC, public)
    return key
