"""`edgeids evaluate --report`: one page that needs no other file."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from edgeids_models.inference.scorer import Scorer
from edgeids_streams.runtime.errors import missing_extra
from edgeids_trainer.evaluation.evaluate import Evaluation
from edgeids_trainer.evaluation.figures import Figures
from edgeids_trainer.evaluation.tables import FIGURE_TITLES, percent, tables

try:
    import jinja2
    from matplotlib.figure import Figure
    from sklearn import metrics
except ImportError:
    raise missing_extra("trainer", "A report") from None

_INK = "#1f5fa8"
_ACCENT = "#c2410c"


def write_report(evaluation: Evaluation, float_scorer: Scorer | None, files: list[str], path: Path) -> None:
    found = tables(evaluation)
    notes = []
    if float_scorer:
        found["Float against int8"] = _against_float(evaluation, float_scorer)
    else:
        notes.append("The bundle's kit is not beside it, so there is no float model to compare.")
    pages = jinja2.Environment(loader=jinja2.PackageLoader("edgeids_trainer.evaluation"), autoescape=True)
    page = pages.get_template("report.html").render(
        manifest=evaluation.scorer.manifest,
        files=[Path(name).name for name in files],
        tables=found,
        charts=dict(_charts(evaluation)),
        notes=notes,
    )
    path.write_text(page, "utf-8")


def _against_float(evaluation: Evaluation, float_scorer: Scorer) -> list[list[str]]:
    assert evaluation.features is not None
    exact = float_scorer(evaluation.features).label
    both = Figures.of(evaluation.truth, exact, evaluation.classes).summary(), evaluation.figures.summary()
    rows = [[name, *(percent(summary[key]) for summary in both)] for key, name in FIGURE_TITLES.items()]
    return [
        ["Figure", "Float", "int8"],
        *rows,
        ["Same verdict", "", percent((exact == evaluation.verdicts.label).mean())],
    ]


def _charts(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    attack = evaluation.truth > 0
    score = evaluation.verdicts.score
    figures = evaluation.figures.summary()
    if 0 < attack.sum() < len(attack):
        false, caught, _ = metrics.roc_curve(attack, score)
        axes = _axes("False-alarm rate", "Detection rate")
        axes.plot(false, caught, color=_INK)
        axes.plot(figures["false_alarm_rate"], figures["detection_rate"], "o", color=_ACCENT, label="as deployed")
        axes.legend(loc="lower right")
        yield f"ROC curve, area {metrics.auc(false, caught):.3f}", _image(axes)
        precision, recall, _ = metrics.precision_recall_curve(attack, score)
        axes = _axes("Recall", "Precision")
        axes.plot(recall, precision, color=_INK)
        yield (
            f"Precision and recall, average precision {metrics.average_precision_score(attack, score):.3f}",
            _image(axes),
        )
    if graph := evaluation.scorer.manifest.metrics.get("decision_graph"):
        points = np.array(graph)
        peaks = len(evaluation.scorer.manifest.metrics["cluster_rows"])
        axes = _axes("Density (rho)", "Distance to a denser row (delta)")
        axes.scatter(*points[peaks:].T, s=9, color=_INK, alpha=0.6)
        axes.scatter(*points[:peaks].T, s=45, color=_ACCENT, label="cluster centres")
        axes.legend()
        yield "MDPCA decision graph", _image(axes)


def _axes(x_label: str, y_label: str) -> Any:
    axes = Figure(figsize=(4.6, 3.6), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return axes


def _image(axes: Any) -> str:
    buffer = io.BytesIO()
    axes.figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
