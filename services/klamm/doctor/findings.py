"""What the checks word their findings with."""

from klamm_schemas.findings import Finding

__all__ = ["Finding", "counted"]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
