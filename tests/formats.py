"""Writes flows as each exporter would, for the readers' contract and for their benchmark."""

import struct
from datetime import UTC, datetime

from edgeids_streams.formats.writer import json_lines
from edgeids_streams.records import addresses
from edgeids_streams.records.flows import State
from tests.builders import csv_text, json_text, zeek_json, zeek_tsv

_FLAGS = {State.UNANSWERED: ("S", ""), State.REFUSED: ("S", "RA")}
_BITS = {"F": 1, "S": 2, "R": 4, "P": 8, "A": 16}


def _rows(batch, link=0):
    columns = {
        name: addresses.texts(column) if column.ndim > 1 else column.tolist() for name, column in vars(batch).items()
    }
    for values in zip(*columns.values(), strict=True):
        row = dict(zip(columns, values, strict=True))
        row["end"], row["name"] = row["start"] + row["duration"], {6: "tcp", 17: "udp"}.get(row["proto"], "icmp")
        row["flags"], row["dst_flags"] = _FLAGS.get(row["state"], ("FSPA", "FSPA")) if row["proto"] == 6 else ("", "")
        for side in ("src", "dst"):
            row[f"{side}_packets"] = int(row[f"{side}_packets"])
            row[f"{side}_bytes"] = int(row[f"{side}_bytes"]) + link * row[f"{side}_packets"]
        yield row


def one_way(batch):
    """The reply comes first, as it may."""
    for row in _rows(batch):
        if row["dst_packets"]:
            turned = {"src": row["dst"], "dst": row["src"], "sport": row["dport"], "dport": row["sport"]}
            yield (
                row
                | turned
                | {"src_packets": row["dst_packets"], "src_bytes": row["dst_bytes"], "flags": row["dst_flags"]}
            )
        yield row


def bits(flags):
    return sum(_BITS[flag] for flag in flags)


def _iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f+0000")


def _local(seconds, pattern):
    return datetime.fromtimestamp(seconds).strftime(pattern)


def _named(row, **names):
    return {theirs: row[ours] for theirs, ours in names.items()}


def suricata(batch):
    def record(row):
        flow = _named(
            row,
            pkts_toserver="src_packets",
            pkts_toclient="dst_packets",
            bytes_toserver="src_bytes",
            bytes_toclient="dst_bytes",
        )
        tcp = {"tcp": {"tcp_flags_ts": f"{bits(row['flags']):02x}", "tcp_flags_tc": f"{bits(row['dst_flags']):02x}"}}
        ends = _named(row, src_ip="src", src_port="sport", dest_ip="dst", dest_port="dport") | {
            "proto": row["name"].upper()
        }
        flow |= {"start": _iso(row["start"]), "end": _iso(row["end"]), "age": 0, "state": "closed", "reason": "timeout"}
        return {"timestamp": _iso(row["end"]), "event_type": "flow", **ends, "flow": flow} | (
            tcp if row["flags"] else {}
        )

    return json_text(
        [{"timestamp": _iso(0), "event_type": "stats", "stats": {"flow": {}}}, *map(record, _rows(batch, 14))]
    )


def suricata_netflow(batch):
    return json_text(
        {"timestamp": _iso(row["end"]), "event_type": "netflow", "proto": row["name"].upper()}
        | _named(row, src_ip="src", src_port="sport", dest_ip="dst", dest_port="dport")
        | {
            "netflow": {
                "pkts": row["src_packets"],
                "bytes": row["src_bytes"] + 14 * row["src_packets"],
                "start": _iso(row["start"]),
                "end": _iso(row["end"]),
            },
            "tcp": {"tcp_flags": f"{bits(row['flags']):02x}"},
        }
        for row in one_way(batch)
    )


def argus(batch):
    return csv_text(
        [
            {"StartTime": _local(row["start"], "%Y/%m/%d %H:%M:%S.%f"), "Dur": f"{row['duration']:.6f}"}
            | _named(row, Proto="name", SrcAddr="src", Sport="sport", DstAddr="dst", Dport="dport")
            | {"State": f"{row['flags']}_{row['dst_flags']}" if row["flags"] else "CON"}
            | {"TotPkts": row["src_packets"] + row["dst_packets"], "TotBytes": row["src_bytes"] + row["dst_bytes"]}
            | _named(row, SrcBytes="src_bytes", SrcPkts="src_packets")
            for row in _rows(batch, 14)
        ]
    )


def nfstream(batch):
    return csv_text(
        [
            _named(row, src_ip="src", src_port="sport", dst_ip="dst", dst_port="dport", protocol="proto")
            | {
                "bidirectional_first_seen_ms": round(row["start"] * 1000),
                "bidirectional_duration_ms": round(row["duration"] * 1000),
            }
            | _named(
                row,
                src2dst_packets="src_packets",
                src2dst_bytes="src_bytes",
                dst2src_packets="dst_packets",
                dst2src_bytes="dst_bytes",
            )
            for row in _rows(batch, 14)
        ]
    )


def nfdump_csv(batch):
    rows = [
        {"ts": _local(row["start"], "%Y-%m-%d %H:%M:%S.%f")[:-3], "td": f"{row['duration']:.3f}"}
        | _named(
            row,
            sa="src",
            da="dst",
            sp="sport",
            dp="dport",
            pr="name",
            flg="flags",
            ipkt="src_packets",
            ibyt="src_bytes",
        )
        for row in one_way(batch)
    ]
    return csv_text(rows) + "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n1,2,3,4,5,6\n"


def nfdump_json(batch):
    return json_text(
        {
            "type": "FLOW",
            "first": _local(row["start"], "%Y-%m-%dT%H:%M:%S.%f"),
            "last": _local(row["end"], "%Y-%m-%dT%H:%M:%S.%f"),
        }
        | _named(
            row,
            in_packets="src_packets",
            in_bytes="src_bytes",
            proto="proto",
            tcp_flags="flags",
            src_port="sport",
            dst_port="dport",
        )
        | {f"{end}{6 if ':' in row[end] else 4}_addr": row[end] for end in ("src", "dst")}
        for row in one_way(batch)
    )


def pmacct(batch):
    return json_text(
        {
            "event_type": "purge",
            **_named(row, ip_src="src", ip_dst="dst", port_src="sport", port_dst="dport", ip_proto="name"),
        }
        | {
            "tcp_flags": str(bits(row["flags"])),
            "timestamp_start": f"{row['start']:.6f}",
            "timestamp_end": f"{row['end']:.6f}",
        }
        | _named(row, packets="src_packets", bytes="src_bytes")
        for row in one_way(batch)
    )


def goflow2(batch):
    return json_text(
        {
            "type": "IPFIX",
            "sampling_rate": 0,
            **{f"time_flow_{side}_ns": round(row[side] * 1e6) * 1000 for side in ("start", "end")},
        }
        | _named(
            row,
            bytes="src_bytes",
            packets="src_packets",
            src_addr="src",
            dst_addr="dst",
            src_port="sport",
            dst_port="dport",
        )
        | {"proto": row["name"].upper(), "tcp_flags": bits(row["flags"])}
        for row in one_way(batch)
    )


def netflow5(batch, uptime=10**6):
    """Datagrams of up to thirty records."""
    rows = [row for row in one_way(batch) if "." in row["src"]]
    for at in range(0, len(rows), 30):
        part = rows[at : at + 30]
        exported = int(max(row["end"] for row in part)) + 1
        yield struct.pack("!HHIIIIHH", 5, len(part), uptime, exported, 0, at, 0, 0) + b"".join(
            struct.pack(
                "!4s4s8xIIIIHHxBB9x",
                *(addresses.pack(row[end])[12:] for end in ("src", "dst")),
                *(row["src_packets"], row["src_bytes"] % 2**32),
                *((uptime - round(1000 * (exported - row[side]))) % 2**32 for side in ("start", "end")),
                *(row["sport"], row["dport"], bits(row["flags"]), row["proto"]),
            )
            for row in part
        )


WRITERS = {
    "zeek json": lambda batch: zeek_json(batch).decode(),
    "zeek tsv": lambda batch: zeek_tsv(batch).decode(),
    "edgeids": lambda batch: b"\n".join([*json_lines(batch), b""]).decode(),
    **{write.__name__: write for write in (suricata, argus, nfstream, nfdump_csv, nfdump_json, pmacct, goflow2)},
}
