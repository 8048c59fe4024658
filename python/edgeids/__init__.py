"""edgeids from Python: read flows, compute their features, scan them, and load, train and run models.

docs/python.md is the manual. Training and the estimators need the `trainer` extra, and are imported on first use.
"""

from typing import TYPE_CHECKING, Any

from edgeids.columns import Columns
from edgeids.detection import features, scan
from edgeids.inputs import Source, read, read_frame
from edgeids.model import Model, Predictions, load, train
from edgeids_streams.protocol.alert import Alert, Severity
from edgeids_streams.runtime.errors import UserError

if TYPE_CHECKING:
    from edgeids.estimators import AnfisResnetClassifier as AnfisResnetClassifier
    from edgeids.estimators import DbnClassifier as DbnClassifier
    from edgeids.estimators import DefaultClassifier as DefaultClassifier
    from edgeids.estimators import DtPcaDnnClassifier as DtPcaDnnClassifier
    from edgeids.estimators import FruitflyAeClassifier as FruitflyAeClassifier
    from edgeids.estimators import MdpcaDbnClassifier as MdpcaDbnClassifier

# The estimators are not here, so that `import *` works without the extra.
__all__ = [
    "Alert",
    "Columns",
    "Model",
    "Predictions",
    "Severity",
    "Source",
    "UserError",
    "features",
    "load",
    "read",
    "read_frame",
    "scan",
    "train",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if not name.endswith("Classifier"):
            raise AttributeError(f"module 'edgeids' has no attribute {name!r}")
        import edgeids.estimators

        return getattr(edgeids.estimators, name)
