"""Handle termination signals gracefully."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def handle_stop_signals(request_stop: Callable[[], object]) -> Iterator[None]:
    """Make SIGINT, SIGTERM and SIGHUP only call `request_stop`, so that files can be finished.

    A SIGHUP that is ignored, as under `nohup`, stays ignored.
    """
    signal_numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal_numbers.append(signal.SIGHUP)
    with ExitStack() as stack:
        for signal_number in signal_numbers:
            previous_handler = signal.signal(signal_number, lambda *_: request_stop())
            stack.callback(signal.signal, signal_number, previous_handler)
        yield
