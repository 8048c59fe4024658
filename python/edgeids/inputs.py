"""Reads files into columns, and turns whatever a caller gives into the detector's batches."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

from edgeids.columns import Columns, Frame, columns_of, flows_of, named_columns, rows_of
from edgeids_agent.scanning import Scan
from edgeids_streams.formats.spec import InputSpec
from edgeids_streams.readers.reader import AnyBatch
from edgeids_streams.runtime.errors import UserError
from edgeids_streams.runtime.problems import Problems
from edgeids_trainer.datasets import replay
from edgeids_trainer.datasets.examples import read_whole

if TYPE_CHECKING:
    import pandas

FilePath = str | os.PathLike[str]
Paths = FilePath | Iterable[FilePath]
Source = Paths | Frame


def read(
    paths: Paths,
    *,
    format: str | None = None,
    label_column: str | None = None,
    benign_labels: Sequence[str] = (),
    keep_columns: Sequence[str] = (),
) -> Columns:
    """The flows or table rows in these files and folders, as a dict of numpy arrays.

    A bad record is skipped, and logged as a warning to the `edgeids` logger.
    """
    expected = InputSpec(
        format=format, label_column=label_column, benign_labels=listed(benign_labels), keep_columns=listed(keep_columns)
    )
    batches = list(read_whole(path_texts(paths), expected, Problems()))
    if not batches:
        raise UserError("the files hold no flows or rows")
    return columns_of(type(batches[0]).join(batches))  # type: ignore[arg-type]


def read_frame(
    paths: Paths,
    *,
    format: str | None = None,
    label_column: str | None = None,
    benign_labels: Sequence[str] = (),
    keep_columns: Sequence[str] = (),
) -> "pandas.DataFrame":
    """The same as `read`, as a DataFrame. It needs pandas."""
    import pandas

    return pandas.DataFrame(
        read(paths, format=format, label_column=label_column, benign_labels=benign_labels, keep_columns=keep_columns)
    )


def listed(texts: Sequence[str]) -> tuple[str, ...]:
    """One text stands for a list of one, and not for its letters."""
    return (texts,) if isinstance(texts, str) else tuple(map(str, texts))


def path_texts(paths: Paths) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, str | os.PathLike) else [os.fspath(path) for path in paths]


def batches_of(source: Source, scan: Scan, format: str | None, by_time: bool = False) -> Iterator[AnyBatch]:
    """Files bring their DNS and other names along. Columns have none."""
    if not hasattr(source, "items"):
        return scan.read(path_texts(source), InputSpec(format=format), by_time)
    frame = cast(Frame, source)
    manifest = scan.pipeline.scorer.manifest
    if manifest.kind == "table":
        return iter([rows_of(named_columns(frame), manifest.encoder.schema)])
    flows = flows_of(frame)
    return (batch for _, batch in replay.batches(flows[flows.end.argsort(kind="stable")] if by_time else flows))
