"""Our own flow JSON, which `replay` publishes. Its keys are the names of the flow columns."""

from edgeids_streams.formats.format import Format
from edgeids_streams.formats.names.native import NativeNames
from edgeids_streams.records.flows import DTYPES

NATIVE = Format(
    name="edgeids",
    marks=("start src dst src_packets", "names time client|address|sender"),
    fields={column: column for column in DTYPES},
    interim=False,
    assembled=True,
    optional=(),
    only_in_flows=("src", "start"),
    name_reader=NativeNames,
)
