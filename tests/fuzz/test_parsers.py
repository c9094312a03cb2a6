"""Seeded mutations of valid input. `make fuzz` hunts for longer, guided by coverage."""

from collections import Counter
from random import Random

import pytest

from tests.fuzz.targets import SAMPLES, job_file

PIECES = [
    *(bytes([byte]) for byte in b"0123456789-+.,:e \t\n\0\xff\"'[]{}&*!|>#%"),
    *(text.encode() for text in ("٣", "\u2028", "\ufeff", "\\ud800", "null", "9" * 30, "<<: ")),
]


def mutated(data, random):
    for _ in range(random.choice([1, 1, 2, 4])):
        at, other = random.randint(0, len(data)), random.randint(0, len(data))
        piece = random.choice([b"", random.choice(PIECES), data[other : other + 20]])
        data = data[:at] + piece + data[at + random.choice([0, 0, 1, 3]) :]
    return data


@pytest.mark.parametrize("target", SAMPLES)
def test_any_input_is_refused_or_reads_back(target):
    random, samples = Random(0), SAMPLES[target]
    rounds = 600 if target is job_file else 3000
    taken = Counter(target(mutated(random.choice(samples), random)) for _ in range(rounds))
    assert min(taken[True], taken[False]) > rounds / 20
