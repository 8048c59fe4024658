"""Runs a bundle's TFLite graph: int8 inputs in, each sub-network's logits out."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np

try:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType
except ImportError:  # 32-bit ARM has the same runtime under its older name.
    from tflite_runtime.interpreter import Interpreter, OpResolverType


@contextlib.contextmanager
def quiet_stderr() -> Iterator[None]:
    """The runtime prints a notice to standard error from C++, and has no switch for it."""
    kept = os.dup(2)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)


class Network:
    """The graph has a fixed batch size, since resizing it is slow and can turn XNNPACK off."""

    def __init__(self, graph: bytes, kernels: OpResolverType = OpResolverType.AUTO) -> None:
        with quiet_stderr():
            self._interpreter = Interpreter(model_content=graph, num_threads=1, experimental_op_resolver_type=kernels)
            self._interpreter.allocate_tensors()
        (input_details,) = self._interpreter.get_input_details()
        (output_details,) = self._interpreter.get_output_details()
        self._block, self.inputs = map(int, input_details["shape"])
        self.outputs = int(output_details["shape"][1])
        self._scale, self._zero = output_details["quantization"]
        self._input = self._interpreter.tensor(input_details["index"])
        self._output = self._interpreter.tensor(output_details["index"])

    def __call__(self, quantized: np.ndarray) -> np.ndarray:
        """From a row for each input to a row for each output."""
        rows = quantized.astype(np.int8).T
        results = np.empty((self.outputs, len(rows)), np.float32)
        for at in range(0, len(rows), self._block):
            block = rows[at : at + self._block]
            self._input()[: len(block)] = block
            self._interpreter.invoke()
            results[:, at : at + len(block)] = self._output()[: len(block)].T
        results -= self._zero
        results *= self._scale
        return results


def checked_network(graph: bytes) -> Network:
    """XNNPACK's fast kernels, unless they disagree with the plain ones, as on some emulated ARM processors."""
    fast = Network(graph)
    plain = Network(graph, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    probe = (np.arange(fast.inputs * 16) * 89 % 251 - 128).reshape(fast.inputs, 16)
    wanted = plain(probe)
    return fast if np.abs(fast(probe) - wanted).mean() <= 0.02 * np.ptp(wanted) else plain
