"""Names one incarnation of a job or a schedule."""

from random import Random


def new_uid(random: Random) -> str:
    return f"{random.getrandbits(80):020x}"
