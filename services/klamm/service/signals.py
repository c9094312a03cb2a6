"""The signals that ask a command in the foreground to stop."""

import signal


def stop_signals() -> list[signal.Signals]:
    """Not SIGHUP under `nohup`."""
    is_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (not is_nohup)
