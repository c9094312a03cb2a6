"""What an attempt may leave in `$KLAMM_RESULT_FILE`."""

from collections.abc import Collection

from klamm.executor.drivers.common.redaction import redacted

MOST_RESULT_BYTES = 64 * 1024
"""The schemas' `MAX_RESULT_BYTES`, which the keeper does not load."""

NOT_REGULAR = "is not a regular file"


class ResultError(Exception):
    """The attempt fails with this message, since a table that lacks a result or has half of one
    must not look complete."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"its $KLAMM_RESULT_FILE {fault}")
        self.fault = fault


def check_result_size(size: int) -> None:
    if size > MOST_RESULT_BYTES:
        raise ResultError(f"is too large: {size} bytes, and the limit is {MOST_RESULT_BYTES}")


def result_text(data: bytes, secrets: Collection[str]) -> str:
    data = redacted(data, secrets)
    # A mask may be longer than its secret.
    check_result_size(len(data))
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise ResultError(f"is not UTF-8 text, at byte {error.start}") from None
