"""The fleet's devices, as their agents last summarised them."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec

from edgeids_streams.protocol.alert import Alert
from edgeids_streams.protocol.devices import MAX_KNOWN, DeviceReport, DeviceSummary, Surroundings, TrafficHour
from edgeids_streams.records.vendors import vendor_of
from edgeids_streams.runtime.errors import UserError
from edgeids_trainer.store import address_search, incident_search
from edgeids_trainer.store.database import Store
from edgeids_trainer.store.incidents import gateway_name

MAX_DEVICES = 200_000
MAX_TRAFFIC_HOURS = 14 * 24
STATES = {
    "changed": "changes > 0",
    "learning": "state = 'learning'",
    "settled": "state = 'settled'",
    "general-purpose": "state = 'general-purpose'",
    "locked": "locked",
    "silent": "silent",
}
ORDERS = {
    "name": "changes = 0, label GLOB '[0-9]*', label COLLATE NOCASE",
    "first seen": "first_seen DESC",
    "last seen": "last_seen DESC",
}
_COLUMNS = "gateway, id, agent, label, vendor, mac, addresses, state, first_seen, last_seen, changes, silent, locked"
_MAX_SEARCH_WORDS = 8
_SUMMARY = msgspec.msgpack.Decoder(DeviceSummary)


@dataclass(frozen=True)
class Device:
    gateway: str
    agent: str
    site: str  # The gateway as its agent names it.
    vendor: str
    received: float
    summary: DeviceSummary


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Each word of `search` is an address, a network, or part of a name, a MAC, a vendor or a gateway."""

    search: str = ""
    gateway: str = ""
    state: str = ""

    def where(self) -> tuple[str, list[str]]:
        if self.state and self.state not in STATES:
            raise UserError(f"state is one of {', '.join(STATES)}")
        tests = [STATES.get(self.state, "1")]
        values = []
        if self.gateway:
            tests.append("? IN (gateway, agent)")
            values.append(self.gateway)
        for word in self.search.casefold().split()[:_MAX_SEARCH_WORDS]:
            if pattern := address_search.pattern(word):
                tests.append("address_index GLOB ?")
                values.append(pattern)
            else:  # A MAC is often written with dashes.
                tests.append("(instr(words, ?) OR instr(mac, ?))")
                values += [word, word.replace("-", ":")]
        return " AND ".join(tests), values


def _gateway(agent: str, site: str) -> str:
    """An agent that reads other gateways' flows cannot speak in their names, but their devices must stay apart."""
    return f"{agent}@{site}" if site and site != gateway_name(agent, site) else site or agent


def record_report(store: Store, agent: str, report: DeviceReport) -> None:
    """Raises ValueError if there is no room for some of its devices; the others are recorded."""
    gateway = _gateway(agent, report.gateway)
    if report.known is not None:
        for device_id in set(store.column("SELECT id FROM devices WHERE gateway = ?", gateway)) - set(report.known):
            store.run("DELETE FROM devices WHERE gateway = ? AND id = ?", gateway, device_id)
    for around in report.surroundings:
        _record_surroundings(store, agent, around)
    earlier = {summary.id: find(store, gateway, summary.id) for summary in report.devices}
    new = [device_id for device_id, device in earlier.items() if device is None]
    left_out = new[_room(store, agent) :] if new else []
    for summary in report.devices:
        if summary.id not in left_out:
            _record(store, agent, report.gateway, summary, earlier[summary.id])
    if left_out:
        raise ValueError(f"{len(left_out)} devices are past the limit of {MAX_KNOWN:,}, or {MAX_DEVICES:,} in all")


def _room(store: Store, agent: str) -> int:
    of_agent = store.value("SELECT count(*) FROM devices WHERE agent = ?", agent)
    return max(min(MAX_KNOWN - of_agent, MAX_DEVICES - store.value("SELECT count(*) FROM devices")), 0)


def _record(store: Store, agent: str, site: str, summary: DeviceSummary, earlier: Device | None) -> None:
    gateway = _gateway(agent, site)
    vendor = earlier.vendor if earlier and earlier.summary.mac == summary.mac else vendor_of(summary.mac)
    words = [summary.name, summary.hostname, vendor, gateway, *summary.addresses]
    store.insert(
        "devices",
        "REPLACE",
        gateway=gateway,
        id=summary.id,
        agent=agent,
        site=site,
        label=summary.name or summary.hostname or next(iter(summary.addresses), summary.id),
        vendor=vendor,
        mac=summary.mac,
        addresses=" ".join(summary.addresses),
        address_index=address_search.index_text(summary.addresses),
        words=" ".join(words).casefold(),
        state=summary.state,
        first_seen=summary.first_seen,
        last_seen=summary.last_seen,
        changes=sum(service.is_change for service in summary.services),
        silent=summary.silent,
        locked=summary.locked,
        received=time.time(),
    )
    traffic = _merged(earlier.summary.traffic if earlier else [], summary.traffic)
    whole = msgspec.msgpack.encode(msgspec.structs.replace(summary, traffic=traffic))
    store.insert("device_summaries", "REPLACE", gateway=gateway, id=summary.id, summary=whole)


def _merged(earlier: list[TrafficHour], latest: list[TrafficHour]) -> list[TrafficHour]:
    hours = {hour.start: hour for hour in [*earlier, *latest]}
    return [hours[start] for start in sorted(hours)[-MAX_TRAFFIC_HOURS:]]


def _record_surroundings(store: Store, agent: str, around: Surroundings) -> None:
    """They may come before their alert, since the two travel on different topics."""
    body = msgspec.msgpack.encode(around)
    store.insert("surroundings", "REPLACE", agent=agent, alert_id=around.alert_id, received=time.time(), body=body)


def surroundings(store: Store, agent: str, alert_id: str) -> Surroundings | None:
    body = store.value("SELECT body FROM surroundings WHERE agent = ? AND alert_id = ?", agent, alert_id)
    return body and msgspec.msgpack.decode(body, type=Surroundings)


def find(store: Store, gateway: str, device_id: str) -> Device | None:
    row = store.row(
        "SELECT gateway, agent, site, vendor, received, summary FROM devices JOIN device_summaries USING (gateway, id) "
        "WHERE gateway = ? AND id = ?",
        gateway,
        device_id,
    )
    return Device(summary=_SUMMARY.decode(row.pop("summary")), **row) if row else None


def of_alert(store: Store, agent: str, alert: Alert) -> Device | None:
    """The device that an alert is about or, if that host is none, the one at the other end."""
    gateway = _gateway(agent, alert.gateway)
    if alert.mac and (device := find(store, gateway, alert.mac)):
        return device
    for pattern in filter(None, map(address_search.pattern, (alert.host, alert.dest_ip, alert.src_ip))):
        holders = "SELECT id FROM devices WHERE gateway = ? AND address_index GLOB ? AND '' IN (mac, ?)"
        if device_id := store.value(f"{holders} ORDER BY last_seen DESC", gateway, pattern, alert.mac):
            return find(store, gateway, device_id)
    return None


def incidents(store: Store, device: Device, limit: int) -> list[dict[str, Any]]:
    gateway = gateway_name(device.agent, device.site)
    return incident_search.of_device(store, gateway, device.summary.mac, device.summary.addresses, limit)


def listing(store: Store, wanted: Filter, limit: int, offset: int = 0, order: str = "name") -> list[dict[str, Any]]:
    """By name, those with a change to accept come first."""
    if order not in ORDERS:
        raise UserError(f"order is one of {', '.join(ORDERS)}")
    where, values = wanted.where()
    by = f"ORDER BY {ORDERS[order]}, rowid"
    page = f"SELECT rowid FROM devices WHERE {where} {by} LIMIT ? OFFSET ?"
    rows = store.rows(f"SELECT {_COLUMNS} FROM devices WHERE rowid IN ({page}) {by}", *values, limit, offset)
    for row in rows:
        row |= {"addresses": row["addresses"].split(), "silent": bool(row["silent"]), "locked": bool(row["locked"])}
    return rows


def counts(store: Store, wanted: Filter) -> dict[str, int]:
    """How many match in each state, and under the empty string in all."""
    where, values = wanted.where()
    columns = ", ".join(f'count(*) FILTER (WHERE {test}) AS "{state}"' for state, test in STATES.items())
    return store.rows(f'SELECT count(*) AS "", {columns} FROM devices WHERE {where}', *values)[0]


def count_by_agent(store: Store) -> dict[str, int]:
    rows = store.rows("SELECT agent, count(*) AS count FROM devices GROUP BY agent")
    return {row["agent"]: row["count"] for row in rows}


def prune(store: Store, incident_rows: int, incident_days: float) -> None:
    store.prune("surroundings", incident_rows, incident_days)
