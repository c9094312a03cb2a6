"""Resource-hours, in figures and with their unit."""

IN_BYTES = ("memory", "ephemeral-storage")


def hours_figure(resource: str, hours: float) -> str | None:
    """In the unit that `hours_unit` names. There is none for 0."""
    if not hours:
        return None
    if resource in IN_BYTES:
        hours /= 2**30
    return f"{hours:,.2f}" if hours >= 1 else f"{hours:.5f}"


def hours_unit(resource: str) -> str:
    return f"GiB-hours of {resource}" if resource in IN_BYTES else f"{resource}-hours"
