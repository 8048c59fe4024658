"""A shallow tree screens out the obvious attacks; PCA and a 140-70 network classify the rest."""

from edgeids_models.bundle import TREE
from edgeids_models.inference.tree import find_leaves
from edgeids_trainer.algorithms.novelty import descriptive_inputs
from edgeids_trainer.algorithms.scaling import principal_components
from edgeids_trainer.algorithms.tree import fit_tree
from edgeids_trainer.nn.descent import Schedule
from edgeids_trainer.nn.layers import random_layers
from edgeids_trainer.nn.model import dense
from edgeids_trainer.recipes.training_data import FloatModel, TrainingData

HIDDEN = (140, 70)
VARIANCE = 0.995
EPOCHS = {"flows": 12, "table": 30}


def build(data: TrainingData) -> FloatModel:
    data.encode("min-max")
    described = data.quantized[: descriptive_inputs(data.encoder)]
    tree = fit_tree(described, data.label, data.classes, data.options.purity, data.options.seed)
    matrix, shift = principal_components(data.inputs, data.options.pca or VARIANCE)
    shift = shift - (data.inputs @ matrix + shift).mean(axis=0)
    layers = random_layers([len(shift), *(data.options.hidden or HIDDEN), data.classes], data.rng)
    # The network learns from all rows, so that it can take over a leaf that corrections close.
    dataset = data.dataset(inputs=data.inputs @ matrix + shift)
    model = data.fit(dense("relu", [layers]), dataset, Schedule(EPOCHS[data.kind.name]))
    screened = float(tree["screens"][find_leaves(data.quantized, tree)].mean())
    return FloatModel(
        model.with_input_map(matrix, shift), parts={TREE: tree}, metrics={"screened_share": round(screened, 4)}
    )
