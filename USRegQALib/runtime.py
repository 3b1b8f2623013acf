"""Running ONNX models, shipped or the user's own."""

from functools import cache
from pathlib import Path

import onnxruntime

MODELS = Path(__file__).with_name("models")

onnxruntime.disable_telemetry_events()


def session(model: bytes, *, heavy: bool = False) -> onnxruntime.InferenceSession:
    """A model ready to run. A `heavy` one gets a GPU where there is one.

    On the processor each run keeps to its caller's thread: we spread the work ourselves, and the answer then does not
    depend on the number of cores.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    gpus = ("CUDAExecutionProvider", "DmlExecutionProvider") if heavy else ()
    providers = [name for name in gpus if name in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(model, options, [*providers, "CPUExecutionProvider"])


@cache
def shipped(name: str) -> onnxruntime.InferenceSession:
    return session((MODELS / f"{name}.onnx").read_bytes())
