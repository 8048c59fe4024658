"""Instructions for each flow under qemu, on arm64 beside x86-64. It shows a slow path on ARM, and no speed.

It needs Debian's `qemu-user`, since the static builds take no plugins, and the root that `scripts/make-arm-root arm64`
makes. The processors are a Cortex-A53, whose vectors have 128 bits, and a Haswell, whose have 256.
"""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from benchmarks.measuring import row
from tests.services.processes import EDGEIDS, ROOT

FEWER_FLOWS = 10_000  # Two scans differ by the flows between these, so that start-up drops out.
MORE_FLOWS = 30_000
ARM_ROOT = ROOT / ".cache/arm64"
_PACKAGES = [ROOT / name for name in ("streams", "models", "agent")]
_ARM_PATH = ":".join(map(str, [ARM_ROOT / "site", *_PACKAGES]))
_ARM_OPTIONS = ["-L", ARM_ROOT, "-E", f"PYTHONPATH={_ARM_PATH}", "-E", f"PYTHONHOME={ARM_ROOT / 'usr'}"]
PROCESSORS = {
    "arm64, Cortex-A53": ["qemu-aarch64", "-cpu", "cortex-a53", *_ARM_OPTIONS, ARM_ROOT / "usr/bin/python3.11"],
    "x86-64, Haswell": ["qemu-x86_64", "-cpu", "Haswell", sys.executable],
}


def _count(python, plugin, path):
    command = [*python, *EDGEIDS[1:], "scan", path]
    variables = os.environ | {"QEMU_PLUGIN": str(plugin), "PYTHONHASHSEED": "0"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{python[0]} failed: {done.stderr[-500:]}")
    return int(re.findall(r"^instructions (\d+)", done.stderr, re.MULTILINE)[-1])


def instructions(load, folder):
    if not (shutil.which("qemu-aarch64") and (ARM_ROOT / "ready").exists()):
        raise SystemExit("install qemu-user, and run scripts/make-arm-root arm64")
    plugin = folder / "count_instructions.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", plugin, Path(__file__).with_name(f"{plugin.stem}.c")], check=True)
    paths = [folder / "fewer.json", folder / "more.json"]
    for path, count in zip(paths, (FEWER_FLOWS, MORE_FLOWS), strict=True):
        with load(100_000).open("rb") as file:
            path.write_bytes(b"".join(islice(file, count)))
    row("Processor", "Instructions for each flow")
    for name, python in PROCESSORS.items():
        _count(python, plugin, load(1))  # It compiles the modules, which only a first run would pay for.
        with ThreadPoolExecutor() as pool:
            fewer, more = pool.map(_count, [python] * 2, [plugin] * 2, paths)
        row(name, f"{(more - fewer) / (MORE_FLOWS - FEWER_FLOWS):,.0f}")
