"""A deep belief network with quantile scaling and class balancing.

After "An intrusion detection system based on deep belief networks". The settings are those of its Table 2.
"""

from dataclasses import replace

from edgeids_trainer.algorithms.scaling import principal_components
from edgeids_trainer.nn.descent import Schedule
from edgeids_trainer.nn.model import dense
from edgeids_trainer.nn.rbm import Pretraining
from edgeids_trainer.recipes.training_data import FloatModel, TrainingData

HIDDEN = (128, 256, 128, 128, 64)
PRETRAINING = Pretraining(epochs=10, rate=0.1, momentum=0.9, batch=64)
FINE_TUNING = Schedule(30, rate=0.001, batch=128, constant_rate=True)
MLP_SCHEDULE = Schedule(10, rate=0.02, batch=64, constant_rate=True, sgd_momentum=0.9)
BALANCE = {"flows": "none", "table": "smote"}


def build(data: TrainingData) -> FloatModel:
    data.encode("quantile", prune=True)
    projection = principal_components(data.inputs, data.options.pca) if data.options.pca else None
    inputs = data.inputs @ projection[0] + projection[1] if projection else data.inputs
    if not data.options.pretrain:
        activation, schedule = "relu", MLP_SCHEDULE
    elif data.options.rescale:
        activation, schedule = "relu6", replace(FINE_TUNING, constant_rate=False)
    else:
        activation, schedule = "sigmoid", FINE_TUNING
    model = dense(activation, [data.belief_network(inputs, HIDDEN, PRETRAINING)])
    model = data.fit(model, data.dataset(inputs=inputs), schedule, BALANCE[data.kind.name])
    return FloatModel(model.with_input_map(*projection) if projection else model)
