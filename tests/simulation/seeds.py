"""How many seeds each simulation plays. `make test-simulation` plays more."""

import os

SEEDS = int(os.environ.get("KLAMM_TEST_SEEDS", "8"))
