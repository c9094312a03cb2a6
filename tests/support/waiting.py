import time

import psutil


def wait_until(condition, what, timeout_s=120):
    """Returns the first true value of `condition`."""
    began_at = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - began_at
        assert waited_s < timeout_s, f"gave up waiting for {what}"
        # Asking often takes the processor from what is waited for.
        time.sleep(min(0.02 + waited_s / 20, 0.2))
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def wait_for_pids(path, count):
    wait_until(lambda: len(lines_of(path)) >= count, f"{count} pids in {path}")
    return [int(line) for line in lines_of(path)]
