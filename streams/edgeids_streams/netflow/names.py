"""The names and MACs that some probes add to their flow records."""

import re

from edgeids_streams.formats.names import fields
from edgeids_streams.netflow import iana
from edgeids_streams.netflow.elements import Elements
from edgeids_streams.netflow.templates import Texts
from edgeids_streams.records import addresses
from edgeids_streams.records.exported import Records
from edgeids_streams.records.names import Lookup, Names, ServerName


def add_names(elements: Elements, texts: Texts, records: Records, names: Names) -> None:
    """`texts` has an entry for each record, or none at all."""
    if (macs := elements.optional(iana.SRC_MAC)) is not None:
        names.claims += fields.frame_claims(records.start, records.src, macs.clip(max=2**48 - 1).astype("i8"))
    if not any(texts):
        return
    query_types = elements.port(*iana.DNS_TYPE)
    response_codes = elements.port(*iana.DNS_RESPONSE_CODE)
    sources = addresses.packed(records.src)
    destinations = addresses.packed(records.dst)
    for row, text in enumerate(texts):
        client = sources[row]
        server = destinations[row]
        is_reply = records.sport[row] < min(records.dport[row], 1024)
        if is_reply:
            client, server = server, client
        port = int(records.sport[row] if is_reply else records.dport[row])
        time = float(records.start[row])
        if name := fields.server_name(_text(text, iana.SERVER_NAME)):
            names.server_names.append(ServerName(time=time, client=client, server=server, port=port, name=name))
        # A probe that exports each direction apart has the answer in the reply's record.
        answered = is_reply or records.dst_packets[row] > 0
        if answered and port not in fields.LOCAL_NAME_PORTS and (name := fields.domain(_text(text, iana.DNS_NAME))):
            lookup = Lookup(
                time=time,
                client=client,
                resolver=server,
                name=name,
                query_type=int(query_types[row]),
                response_code=int(response_codes[row]),
                answers=fields.answers(re.split(r"[;,/ ]", _text(text, iana.DNS_ANSWERS))),
            )
            names.lookups.append(lookup)


def _text(text: dict[int, bytes], elements: tuple[int, ...]) -> str:
    """The first of these elements that is not empty. A field of fixed length is padded with zeros."""
    found = (text.get(element, b"").partition(b"\0")[0] for element in elements)
    return next(filter(None, found), b"").decode(errors="replace")
