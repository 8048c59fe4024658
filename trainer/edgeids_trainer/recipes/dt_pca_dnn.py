"""A shallow tree screens out the obvious attacks; PCA and a 140-70 network judge the rest."""

from edgeids_models.bundle import TREE
from edgeids_models.inference.scorer import descend
from edgeids_trainer.algorithms.novelty import described
from edgeids_trainer.algorithms.scaling import principal_components
from edgeids_trainer.algorithms.tree import fit_tree
from edgeids_trainer.nn.descent import Schedule
from edgeids_trainer.nn.model import dense, random_layers
from edgeids_trainer.recipes.training_data import Draft, TrainingData

HIDDEN = (140, 70)
VARIANCE = 0.995


def build(bench: TrainingData) -> Draft:
    bench.encode("log")
    tree = fit_tree(bench.quantized[: described(bench.encoder)], bench.label, bench.classes, bench.options.seed)
    matrix, shift = principal_components(bench.inputs, bench.options.pca or VARIANCE)
    shift = shift - (bench.inputs @ matrix + shift).mean(axis=0)
    layers = random_layers([len(shift), *(bench.options.hidden or HIDDEN), bench.classes], bench.rng)
    # The network learns from all rows, so that it can take over a leaf that corrections close.
    lesson = bench.lesson(inputs=bench.inputs @ matrix + shift)
    model = bench.fit(dense("relu", [layers]), lesson, Schedule(12 if bench.flows else 30))
    screened = float(tree["screens"][descend(bench.quantized, tree)].mean())
    return Draft(model.after(matrix, shift), {TREE: tree}, notes={"screened_share": round(screened, 4)})
