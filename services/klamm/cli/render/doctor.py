"""What `klamm doctor` prints for each check."""

from klamm_schemas.findings import Finding

_LEVEL_WIDTH = 9


def finding_lines(finding: Finding) -> str:
    lines = [f"{finding.level:<{_LEVEL_WIDTH}}{finding.check}: {finding.message}"]
    if finding.advice:
        lines.append(" " * _LEVEL_WIDTH + finding.advice)
    return "\n".join(lines)
