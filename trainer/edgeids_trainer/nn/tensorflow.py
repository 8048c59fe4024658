"""TensorFlow and Keras, imported quietly and set to give the same result each time."""

import os

from edgeids_models.inference.tflite import quiet_stderr
from edgeids_streams.runtime.errors import missing_extra

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ["KERAS_BACKEND"] = "tensorflow"  # Whatever the user has chosen for other programs.
try:
    with quiet_stderr():
        import keras
        import tensorflow as tf

        tf.config.experimental.enable_op_determinism()
        tf.config.list_logical_devices()
except ImportError:
    raise missing_extra("trainer", "Training") from None
tf.get_logger().setLevel("ERROR")

__all__ = ["keras", "tf"]
