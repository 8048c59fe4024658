"""What the benchmarks share: timing, and processes held to one core."""

import os
import resource
import subprocess
import time
from pathlib import Path

ONE_CORE = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]


def best(work, repeats=3):
    """The least CPU time of several runs."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def whole(*command, repeats=1):
    """The least CPU time of a whole process and its children on one core, and its peak memory in MB."""
    results = []
    for _ in range(repeats):
        used_before = _cpu_seconds_of_children()
        peak = 0
        child = subprocess.Popen([*ONE_CORE, *map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while child.poll() is None:  # The kernel's own figure would count the memory of this process, which forked it.
            peak = max(peak, peak_mb(child.pid))
            time.sleep(0.01)
        if child.returncode:
            raise SystemExit(f"{command} failed")
        results.append((_cpu_seconds_of_children() - used_before, peak))
    return min(results)


def _cpu_seconds_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _field(pid, file, name):
    text = Path(f"/proc/{pid}/{file}").read_text()
    return int(text.partition(name + ":")[2].split()[0]) if name in text else 0


def peak_mb(pid):
    return _field(pid, "status", "VmHWM") / 1024


def written_mb(pid):
    return _field(pid, "io", "\nwrite_bytes") / 1e6


def cpu_seconds(pid):
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
