"""Draws a simulation's report as SVG: each resource's use, and the waiting jobs, by queue."""

from collections.abc import Mapping, Sequence
from html import escape

from klamm.cli.render.text import span
from klamm.local.report import Report, stacked
from klamm_schemas.forms import printable

_WIDTH, _LEFT, _RIGHT = 900, 60, 700
_PANEL, _HEIGHT = 190, 130
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
_OTHERS, _GREY = "other queues", "#999999"

Series = Mapping[str, Sequence[float]]


def plot(report: Report) -> str:
    panels: list[tuple[str, Series, float | None]] = [
        (f"{r.name} of pool {r.pool}: {r.utilisation:.0%} of {r.capacity}", r.use_over_time, 1)
        for r in report.resources
        if r.use_over_time
    ]
    waiting = {queue.name: queue.waiting_over_time for queue in report.queues}
    panels.append(("jobs that wait for their first start", waiting, None))

    def use(queue: str) -> float:
        return sum(sum(resource.use_over_time.get(queue, ())) for resource in report.resources)

    largest = sorted(sorted(waiting, key=use, reverse=True)[: len(_COLOURS)])
    colours = dict(zip(largest, _COLOURS, strict=False))
    if len(waiting) > len(largest):
        colours[_OTHERS] = _GREY
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for number, (name, colour) in enumerate(colours.items()):
        y = 35 + 18 * number
        parts.append(f'<rect x="{_RIGHT + 20}" y="{y}" width="12" height="12" fill="{colour}"/>')
        parts.append(_text(_RIGHT + 38, y + 10, name))
    for number, (title, series, ceiling) in enumerate(panels):
        parts += _panel(35 + _PANEL * number, title, series, ceiling, colours, report)
    height = _PANEL * len(panels) + 10
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12">\n' + "\n".join(parts) + "\n</svg>\n"
    )


def _panel(
    top: int,
    title: str,
    series: Series,
    ceiling: float | None,
    colours: dict[str, str],
    report: Report,
) -> list[str]:
    layers = {name: series[name] for name in colours if name in series}
    if rest := [values for name, values in series.items() if name not in colours]:
        layers[_OTHERS] = stacked(rest)
    peak = max(stacked(layers.values()), default=0)
    most = ceiling or max(1, round(peak + 0.49))
    bottom, parts = top + _HEIGHT, [_text(_LEFT, top - 10, title)]
    # From the whole stack down, each drawn over the last.
    for count in range(len(layers), 0, -1):
        heights = stacked(list(layers.values())[:count])
        step = (_RIGHT - _LEFT) / len(heights)
        path = "".join(f"V{bottom - _HEIGHT * h / most:.1f}h{step:.3f}" for h in heights)
        colour = colours[list(layers)[count - 1]]
        parts.append(f'<path d="M{_LEFT} {bottom}{path}V{bottom}z" fill="{colour}"/>')
    parts.append(f'<path d="M{_LEFT} {top}V{bottom}H{_RIGHT}V{top}z" fill="none" stroke="#444"/>')
    for part in (0, 0.5, 1):
        label = f"{part:.0%}" if ceiling else f"{part * most:g}"
        parts.append(_text(_LEFT - 6, bottom - part * _HEIGHT + 4, label, "end"))
    for part in (0, 0.25, 0.5, 0.75, 1):
        label = span(report.from_s + part * report.span_s)
        parts.append(_text(_LEFT + part * (_RIGHT - _LEFT), bottom + 16, label, "middle"))
    return parts


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(printable(text))}</text>'
