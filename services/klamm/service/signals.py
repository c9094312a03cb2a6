"""The signals that ask a command in the foreground to stop."""

import signal


def stop_signals() -> list[signal.Signals]:
    """SIGHUP is left out under `nohup`."""
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signals.append(signal.SIGHUP)
    return signals
