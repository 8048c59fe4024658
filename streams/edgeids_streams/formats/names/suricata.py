"""The dns, tls, quic, http and dhcp events in Suricata's EVE log."""

from typing import Any

import msgspec
from cachetools import LRUCache

from edgeids_streams.formats.names import fields
from edgeids_streams.formats.names.reader import NameReader
from edgeids_streams.records.names import AddressClaim, Lookup, ServerName
from edgeids_streams.records.ports import DNS_PORT

Event = dict[str, Any]

_SERVER_NAME_KEYS = {"tls": "sni", "quic": "sni", "http": "hostname"}
NAME_EVENTS = ("dns", "dhcp", *_SERVER_NAME_KEYS)
MAX_HOSTNAMES = 256
_DECODER = msgspec.json.Decoder(Event)


class SuricataNames(NameReader):
    def __init__(self) -> None:
        super().__init__()
        self._hostnames: LRUCache[str, str] = LRUCache(MAX_HOSTNAMES)  # From DHCP requests, by MAC.

    def _read_line(self, line: bytes) -> None:
        event = _DECODER.decode(line)
        kind = event["event_type"]
        if kind == "dns":
            self._dns(event)
        elif kind == "dhcp":
            self._dhcp(event)
        elif name := fields.server_name(event.get(kind, {}).get(_SERVER_NAME_KEYS[kind])):
            server_name = ServerName(
                time=fields.epoch_seconds(event["timestamp"]),
                client=fields.address(event["src_ip"]),
                server=fields.address(event["dest_ip"]),
                port=fields.whole_number(event["dest_port"]),
                name=name,
            )
            self._names.server_names.append(server_name)

    def _dns(self, event: Event) -> None:
        dns = event["dns"]
        # Some versions log a response from the client's side, and others from the resolver's.
        from_resolver = event["src_port"] == DNS_PORT != event["dest_port"]
        client, resolver = ("dest", "src") if from_resolver else ("src", "dest")
        question = (dns.get("queries") or [dns])[0]  # Version 3 of the log has a list.
        if event[f"{resolver}_port"] in fields.LOCAL_NAME_PORTS or not question.get("rrname"):
            return
        lookup = Lookup(
            time=fields.epoch_seconds(event["timestamp"]),
            client=fields.address(event[f"{client}_ip"]),
            resolver=fields.address(event[f"{resolver}_ip"]),
            name=fields.domain(question["rrname"]),
            query_type=fields.query_type(str(question.get("rrtype", ""))),
        )
        key = (lookup.client, event[f"{client}_port"], dns.get("id"))
        if dns.get("type") in ("query", "request"):
            self._await_answer(key, lookup)
            return
        lookup = self._answered(key) or lookup
        lookup.response_code = fields.RESPONSE_CODES.get(dns.get("rcode", "NOERROR"))
        lookup.answers = fields.answers(_answer_texts(dns))
        self._names.lookups.append(lookup)

    def _dhcp(self, event: Event) -> None:
        dhcp = event["dhcp"]
        mac = fields.mac(dhcp.get("client_mac", ""))
        if hostname := fields.domain(dhcp.get("hostname", "")):
            self._hostnames[mac] = hostname
        address = fields.known_address(dhcp.get("assigned_ip"))
        if mac and address and dhcp.get("dhcp_type", "ack") == "ack":
            claim = AddressClaim(
                time=fields.epoch_seconds(event["timestamp"]),
                address=address,
                mac=mac,
                origin="dhcp",
                hostname=self._hostnames.get(mac, ""),
            )
            self._names.claims.append(claim)


def _answer_texts(dns: Event) -> list[str]:
    """From the `grouped` form of a response, the `detailed` one, or version 1's event for each record."""
    if "grouped" in dns:
        return [*dns["grouped"].get("A", ()), *dns["grouped"].get("AAAA", ())]
    return [record.get("rdata") for record in dns.get("answers", [dns]) if record.get("rrtype") in ("A", "AAAA")]
