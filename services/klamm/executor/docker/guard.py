"""The name by which an executor of release 0.1.0 starts its Docker guard.

Such an executor may still be running after Klamm was upgraded in place. It starts a guard only when
it needs one, and without this module it would stop enforcing `stop_after_disconnect` in silence.
"""

from klamm.executor.drivers.docker.guard import main

if __name__ == "__main__":
    main()
