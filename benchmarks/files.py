"""`edgeids scan` of Zeek's logs, as a whole process on one core, beside the conventional stack."""

import sys

from benchmarks import conventional, workload
from benchmarks.measuring import row, whole
from tests.services.processes import EDGEIDS

MILLION = 1_000_000
_DECODE = """import sys
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.readers.files import read_file
from edgeids_streams.runtime.problems import Problems
sum(map(len, read_file(sys.argv[1], InputSpec(), Problems())))"""


def files(load, _):
    stack = [sys.executable, "-m", "benchmarks.conventional", conventional.trained(load(MILLION))]
    inputs = {f"{count:,} records": load(count) for count in (1, 100_000, MILLION)}
    inputs["The longest real log"] = load.longest_log()
    row("Input", "edgeids scan", "Conventional", "Ratio", "Decoding alone")
    for title, path in inputs.items():
        ours = whole(*EDGEIDS, "scan", path, repeats=2)
        theirs = whole(*stack, path, repeats=2)
        both = (f"{seconds:.2f} s, {peak:.0f} MB" for seconds, peak in (ours, theirs))
        row(title, *both, f"{theirs[0] / ours[0]:.1f}x", f"{whole(sys.executable, '-c', _DECODE, path)[0]:.2f} s")


def scaling(load, folder):
    """The same million again and again, each time later. It needs 4.5 GB in the temporary folder."""
    row("Records", "Seconds", "Times the first", "Peak, MB")
    first, peak = whole(*EDGEIDS, "scan", load(MILLION))
    row(f"{MILLION:,}", f"{first:.1f}", "1.0", f"{peak:.0f}")
    workload.write_repeated(load(MILLION), 10, folder / "long.json")
    seconds, peak = whole(*EDGEIDS, "scan", folder / "long.json")
    row(f"{10 * MILLION:,}", f"{seconds:.1f}", f"{seconds / first:.1f}", f"{peak:.0f}")
