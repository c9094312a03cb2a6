"""What `klamm doctor` has found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    level: Literal["ok", "warning", "fault"]
    message: str
    advice: str = ""


@dataclass(frozen=True, slots=True)
class Findings:
    findings: list[Finding]
