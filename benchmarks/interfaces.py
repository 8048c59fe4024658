"""Whole commands and the Python interface, on small and large inputs."""

import random
import sys
import time

from benchmarks.measuring import row, whole
from tests.builders import START, csv_text, json_text, meter, table, zeek_json
from tests.services.processes import EDGEIDS

LOOKUPS = 100_000
LOOKUPS_A_SECOND = 20
_SIZES = {1: 5, 100_000: 1}  # Records, and how often each is timed.


def commands(load, _):
    row("Command", *(f"{count:,} records, s" for count in _SIZES))
    row("importing numpy and the interpreter", _seconds(sys.executable, "-c", "import ai_edge_litert.interpreter"), "")
    row("--help", _seconds(*EDGEIDS, "--help"), "")
    for words in (["scan"], ["scan", "--verdicts"], ["evaluate", "--benign"], ["devices", "list", "--from"]):
        row(" ".join(words), *(_seconds(*EDGEIDS, *words, load(count), repeats=runs) for count, runs in _SIZES.items()))
    for function in ("read", "features", "scan"):
        python = [sys.executable, "-c", f"import sys, edgeids; edgeids.{function}(sys.argv[1])"]
        row(f"edgeids.{function}()", *(_seconds(*python, load(count), repeats=runs) for count, runs in _SIZES.items()))


def names(_, folder):
    """A scan of a DNS log, in which one name in ten has not been seen before. Start-up is taken off."""
    flows = folder / "conn.log"
    flows.write_bytes(zeek_json(meter()))
    start_up, _ = whole(*EDGEIDS, "scan", flows, repeats=3)
    lookups = list(_lookups())
    logs = {"Zeek's JSON": json_text(lookups), "Zeek's TSV": _zeek_tsv(lookups), "dnsmasq": _dnsmasq(lookups)}
    row("Log", "Look-ups a second", "Peak, MB")
    for title, text in logs.items():
        (folder / "dns.log").write_bytes(text if isinstance(text, bytes) else text.encode())
        seconds, peak = whole(*EDGEIDS, "scan", flows, folder / "dns.log", repeats=2)
        row(title, f"{LOOKUPS / (seconds - start_up):,.0f}", f"{peak:.0f}")


def training(load, folder):
    """`edgeids train`, on made-up tables and on the flows of the workload."""
    row("Training", "CPU s", "Peak, MB")
    inputs = {}
    for count in (1000, 25_000):
        (folder / f"{count}.csv").write_text(csv_text(table(count)))
        inputs[f"A table of {count:,} rows"] = [folder / f"{count}.csv"]
    inputs["The built-in model, fitted to 100,000 flows"] = [load(100_000), "--from", "builtin"]
    for title, words in inputs.items():
        seconds, peak = whole(*EDGEIDS, "train", *words, "-o", folder / "trained.bundle")
        row(title, f"{seconds:.1f}", f"{peak:.0f}")


def _seconds(*command, repeats=5):
    return f"{whole(*command, repeats=repeats)[0]:.2f}"


def _lookups():
    rng = random.Random(0)
    for number in range(LOOKUPS):
        site = rng.randrange(1, 200)
        host = "www" if number % 10 else f"edge{number}"
        yield {
            "ts": START + number / LOOKUPS_A_SECOND,
            "id.orig_h": f"192.168.1.{rng.randrange(10, 110)}",
            "id.resp_h": "192.168.1.1",
            "id.resp_p": 53,
            "query": f"{host}.site{site}.com",
            "qtype": 1,
            "rcode": 0,
            "answers": f"203.0.113.{site}",
        }


def _zeek_tsv(lookups):
    return "#separator \\x09\n#fields\t" + csv_text(lookups, "\t")


def _dnsmasq(lookups):
    lines = []
    for lookup in lookups:
        prefix = f"{time.strftime('%b %e %T', time.localtime(lookup['ts']))} dnsmasq[7]:"
        lines.append(f"{prefix} query[A] {lookup['query']} from {lookup['id.orig_h']}\n")
        lines.append(f"{prefix} reply {lookup['query']} is {lookup['answers']}\n")
    return "".join(lines)
