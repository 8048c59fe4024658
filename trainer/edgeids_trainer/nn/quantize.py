"""Exports a float model as a full-int8 TFLite graph."""

import contextlib
import io
from collections.abc import Iterator

import numpy as np

from edgeids_models.inference.tflite import quiet_stderr
from edgeids_trainer.nn.model import Model
from edgeids_trainer.nn.tensorflow import tf

_ROWS_A_CLASS = 512


def quantize(model: Model, inputs: np.ndarray, label: np.ndarray) -> bytes:
    """Calibrates on rows of every class, however rare."""
    block = 32 if model.architecture == "resnet" else 256
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.choice(np.flatnonzero(label == one), _ROWS_A_CLASS) for one in np.unique(label)])
    sample = inputs[rows]
    # The graph's input must span 0 to 1 exactly, so that the encoder's levels are its int8 values.
    sample[0, 0], sample[1, 0] = 0, 1

    def blocks() -> Iterator[list[np.ndarray]]:
        yield from ([one] for one in np.split(sample, len(sample) // block))

    forward = tf.function(lambda quantized: model.forward(model.weights, quantized), autograph=False)
    graph = forward.get_concrete_function(tf.TensorSpec([block, inputs.shape[1]]))
    with quiet_stderr(), contextlib.redirect_stdout(io.StringIO()):
        converter = tf.lite.TFLiteConverter.from_concrete_functions([graph], forward)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = blocks
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        converter.exclude_conversion_metadata = True
        return bytes(converter.convert())
