"""A deep belief network with quantile scaling and class balancing.

After "An intrusion detection system based on deep belief networks".
"""

from edgeids_trainer.algorithms.scaling import principal_components
from edgeids_trainer.nn.descent import Schedule
from edgeids_trainer.nn.model import dense
from edgeids_trainer.recipes.training_data import FloatModel, TrainingData

HIDDEN = (128, 256, 128, 128, 64)
EPOCHS = {"flows": 8, "table": 30}
BALANCE = {"flows": "none", "table": "smote"}


def build(data: TrainingData) -> FloatModel:
    data.encode("quantile", prune=True)
    projection = principal_components(data.inputs, data.options.pca) if data.options.pca else None
    inputs = data.inputs @ projection[0] + projection[1] if projection else data.inputs
    model = dense("relu6", [data.belief_network(inputs, HIDDEN)])
    schedule = Schedule(EPOCHS[data.kind.name], rate=0.001, batch=128)
    model = data.fit(model, data.dataset(inputs=inputs), schedule, BALANCE[data.kind.name])
    return FloatModel(model.with_input_map(*projection) if projection else model)
