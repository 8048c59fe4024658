"""What the user and the model say about the input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from edgeids_streams.formats.catalog import FORMATS
from edgeids_streams.formats.format import Format


@dataclass(frozen=True)
class InputSpec:
    kind: str | None = None  # "flows" or "table"; None takes either.
    schema: Mapping[str, bool] | None = None
    format: str | None = None
    mapping: Format | None = None
    label_column: str | None = None
    benign_labels: Sequence[str] = ()
    keep_columns: Sequence[str] = ()
    drop_columns: Sequence[str] = ()
    model_label_column: str = ""  # The one that the model was trained on. A table need not have it.
    model_classes: Sequence[str] = ()
    near: float | None = None  # A time near the records', for a log that leaves the year out.

    def formats(self) -> list[Format]:
        known = [*filter(None, [self.mapping]), *FORMATS.values()]
        return [form for form in known if self.format in (None, form.name)]
