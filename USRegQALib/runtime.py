"""Running ONNX models, shipped or the user's own."""

from functools import cache
from pathlib import Path

import onnxruntime

from USRegQALib.errors import InputError

MOST_BYTES = 200 * 2**20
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


def read_model(path: Path, noun: str) -> bytes:
    """A model file's bytes. `noun` names it in messages."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"The {noun} {path} is over the limit of {MOST_BYTES // 2**20} MB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the {noun} {path}: {error.strerror}.") from error
