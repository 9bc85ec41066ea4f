"""Hiding the warnings that MMDetection and MMEngine cause, some at every iteration."""

import warnings

MESSAGES = (
    "`torch.cuda.amp.autocast",
    "torch.meshgrid: in an upcoming release",
    "`broadcast_buffers` is deprecated",
    "Multi-processing start method `fork`",
    "Setting MKL_NUM_THREADS",
)


def install() -> None:
    for message in MESSAGES:
        warnings.filterwarnings("ignore", message)
