import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support", "tests.simulation.rules")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A developer's own cluster must be out of the tests' reach.
for name in [name for name in os.environ if name.startswith("KLAMM_")]:
    if not name.startswith("KLAMM_TEST_"):
        del os.environ[name]
