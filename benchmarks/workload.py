"""Makes the benchmarks' input: real Zeek logs laid side by side as the traffic of some hundred hosts."""

import gzip
import re
from pathlib import Path

import numpy as np
import orjson

CACHE = Path(".cache/benchmarks")
_WHOLE = re.compile(r"_p$|bytes$|pkts$")
_PRIVATE = re.compile(r"^(192\.168|10\.\d+|172\.16)\.\d+\.")


def _records(path):
    """A Zeek TSV log's records as Zeek would write them in JSON, and whether each is labelled malicious."""
    for line in gzip.decompress(path.read_bytes()).decode().splitlines():
        cells = re.split(r"\t|   ", line)
        if cells[0] == "#fields":
            names = cells[1:]
        elif not line.startswith("#"):
            record = {}
            for name, cell in zip(names, cells, strict=False):
                if cell not in ("-", "(empty)") and "label" not in name and name != "_node_name":
                    kind = float if name in ("ts", "duration") else int if _WHOLE.search(name) else str
                    record[name] = cell == "T" if name.startswith("local_") else kind(cell)
            yield record, "Malicious" in line


def _moved(record, end, site):
    """Each copy of a log has its own local network. Outside addresses stay as they were."""
    address = record[f"id.{end}_h"]
    local = "." in address and (record.get(f"local_{end}") or _PRIVATE.match(address))
    return f"10.{site // 250}.{site % 250}.{address.rpartition('.')[2]}" if local else address


def zeek_json(captures, count, seed=0):
    """A file of so many records, in order of their ends, and one with their labels beside it."""
    path = CACHE / f"zeek-{count}-{seed}.json"
    if path.exists():
        return path
    logs = [list(_records(one)) for one in sorted(Path(captures).rglob("*.conn.log.gz"))]
    if not logs:
        raise SystemExit(f"there is no *.conn.log.gz under {captures}")
    rng, rows, site = np.random.default_rng(seed), [], 0
    while len(rows) < count:
        log = logs[site % len(logs)]
        first = int(rng.integers(max(len(log) - 6000, 1)))
        part = log[first : first + min(6000, count - len(rows))]
        shift = 1.7e9 + rng.uniform(0, 3600) - part[0][0]["ts"]
        for record, hostile in part:
            moved = {f"id.{end}_h": _moved(record, end, site) for end in ("orig", "resp")}
            start = round(record["ts"] + shift, 6)
            rows.append((start + record.get("duration", 0), orjson.dumps(record | moved | {"ts": start}), hostile))
        site += 1
    rows.sort()
    CACHE.mkdir(parents=True, exist_ok=True)
    np.save(path.with_suffix(".npy"), [hostile for _, _, hostile in rows])
    path.write_bytes(b"".join(line + b"\n" for _, line, _ in rows))
    return path


def write_repeated(path, times, target):
    """The records so many times over, each time ten million seconds later, which changes one digit of theirs."""
    with target.open("wb") as output:
        for repeat in range(times):
            with path.open("rb") as file:
                while block := file.read(1 << 22) + file.readline():
                    output.write(block.replace(b'{"ts":170', b'{"ts":%d' % (170 + repeat)))


class Workload:
    """Called with a number of records, it gives the path of a file that has so many."""

    def __init__(self, captures, seed):
        self._captures = captures
        self._seed = seed

    def __call__(self, count):
        return zeek_json(self._captures, count, self._seed)

    def longest_log(self):
        """One real log as it is, but in JSON."""
        log = max(Path(self._captures).rglob("*.conn.log.gz"), key=lambda path: path.stat().st_size)
        path = CACHE / f"{log.name}.json"
        if not path.exists():
            path.write_bytes(b"".join(orjson.dumps(record) + b"\n" for record, _ in _records(log)))
        return path
