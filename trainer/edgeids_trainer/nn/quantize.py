"""Exports a float model as a full-int8 TFLite graph."""

import contextlib
import io
import warnings
from collections.abc import Iterator

import numpy as np

from edgeids_models.inference.tflite import quiet_stderr
from edgeids_trainer.nn.model import RESNET, Model
from edgeids_trainer.nn.tensorflow import tf

_CALIBRATION_ROWS_PER_CLASS = 512


def quantize(model: Model, inputs: np.ndarray, label: np.ndarray) -> bytes:
    """Calibrates on rows of every class, however rare."""
    batch_size = 32 if model.architecture == RESNET else 256
    rng = np.random.default_rng(0)
    rows = [rng.choice(np.flatnonzero(label == number), _CALIBRATION_ROWS_PER_CLASS) for number in np.unique(label)]
    sample = inputs[np.concatenate(rows)]
    # The graph's input must span 0 to 1 exactly, so that the encoder's outputs are its int8 values.
    sample[0, 0] = 0
    sample[1, 0] = 1

    def calibration_batches() -> Iterator[list[np.ndarray]]:
        yield from ([batch] for batch in np.split(sample, len(sample) // batch_size))

    forward = tf.function(lambda quantized: model.forward(model.weights, quantized), autograph=False)
    graph = forward.get_concrete_function(tf.TensorSpec([batch_size, inputs.shape[1]]))
    with quiet_stderr(), contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Statistics for quantized inputs")  # Calibration supplies them.
        converter = tf.lite.TFLiteConverter.from_concrete_functions([graph], forward)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = calibration_batches
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = tf.int8
        converter.inference_output_type = tf.int8
        converter.exclude_conversion_metadata = True
        return bytes(converter.convert())
