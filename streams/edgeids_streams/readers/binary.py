"""Says what a file is when it is not text that can be read, and what to do about it."""

import codecs

from edgeids_streams.formats.errors import OtherContent
from edgeids_streams.runtime.errors import UserError

SAMPLE_BYTES = 512
MAX_CONTROL_SHARE = 0.05

_NFDUMP = "a binary nfcapd file; convert it with: nfdump -r FILE -o json | edgeids scan -"
_ARGUS = "a binary Argus file; convert it with `ra`, as docs/inputs.md shows"
# The bytes at an offset that tell each kind of file that may hold flows.
_KINDS = [
    (0, b"\x0c\xa5", _NFDUMP),
    (0, b"\xa5\x0c", _NFDUMP),
    (8, bytes.fromhex("e5712dcb"), _ARGUS),
    (
        0,
        b"\x00\x0a",
        "a file of IPFIX messages; send them to an agent's netflow:// source, or convert them with nfdump",
    ),
    (0, b"PK\x03\x04", "a zip archive or a spreadsheet; unpack it, or save it as CSV"),
    (257, b"ustar", "a tar archive; unpack it, and give the folder"),
    (0, b"7z\xbc\xaf", "a 7-Zip archive; unpack it"),
    (0, b"\x04\x22\x4d\x18", "compressed with LZ4; unpack it"),
    (0, b"\x1f\x8b", "compressed with gzip; unpack it"),
    (0, b"PAR1", "a Parquet file; convert it to CSV or JSON"),
    (0, b"\xd0\xcf\x11\xe0", "an Excel file; save it as CSV"),
    (0, bytes.fromhex("a1b2c3d4"), "a packet capture, which `edgeids scan` reads"),
    (0, bytes.fromhex("d4c3b2a1"), "a packet capture, which `edgeids scan` reads"),
]
_CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\n\r\x1b"))


def refuse_unless_text(head: bytes, origin: str) -> None:
    sample = head[:SAMPLE_BYTES]
    if _is_utf16(sample):
        raise UserError(f"{origin} is UTF-16 text; save it as UTF-8")
    for offset, magic, kind in _KINDS:
        if head.startswith(magic, offset):
            raise UserError(f"{origin} is {kind}")
    if len(sample) - len(sample.translate(None, _CONTROL_BYTES)) > MAX_CONTROL_SHARE * len(sample):
        raise OtherContent(f"{origin} is a binary file of an unknown kind")


def _is_utf16(sample: bytes) -> bool:
    if sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    even = sample[0::2]
    odd = sample[1::2]
    if len(odd) < 2:
        return False
    return (not even.strip(b"\0") and b"\0" not in odd) or (not odd.strip(b"\0") and b"\0" not in even)
