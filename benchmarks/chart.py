"""The lateness of each contender as an SVG bar chart."""

import math
from html import escape

from benchmarks.report import number
from benchmarks.trials import Trial

_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 800, 300, 90, 72, 46
_OURS, _THEIRS, _INK, _FAINT = "#0969da", "#8c959f", "#1f2328", "#59636e"


def lateness_chart(trials: list[Trial], jobs: int, hardware: str) -> str | None:
    """Each peer appears at its best settings, and Cronce as it was first measured."""
    shown: dict[str, Trial] = {}
    for trial in trials:
        if trial["kind"] == "bursts" and trial["size"] == jobs and math.isfinite(_figure(trial)):
            rival = shown.setdefault(trial["contender"], trial)
            if trial["contender"] != "Cronce" and _figure(trial) < _figure(rival):
                shown[trial["contender"]] = trial
    if len(shown) < 2:
        return None
    bars = sorted(shown.values(), key=_figure)
    scale = (_WIDTH - _LEFT - _RIGHT) / _figure(bars[-1])
    height = _TOP + _ROW * len(bars) + 28
    title = f"{jobs:,} jobs are due at once. How late have 99% of them started?"
    shapes = [
        f"<title>{title}</title>",
        f'<rect width="{_WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        _text(20, 30, title, 17),
        _text(20, 50, "Shorter is better. Cronce's median burst, against the others' best.", 12, _FAINT),
        _text(20, height - 14, f"Three nodes and MongoDB on {hardware}", 11, _FAINT),
    ]
    for row, trial in enumerate(bars):
        top, length = _TOP + row * _ROW, max(_figure(trial) * scale, 1)
        colour = _OURS if trial["contender"] == "Cronce" else _THEIRS
        shapes += [
            _text(20, top + 13, trial["contender"], 14),
            _text(20, top + 28, trial["settings"], 11, _FAINT),
            f'<rect x="{_LEFT}" y="{top + 2}" width="{length:.1f}" height="26" rx="2" fill="{colour}"/>',
            _text(_LEFT + length + 8, top + 20, f"{number(_figure(trial))} ms", 14),
        ]
    frame = f'width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} role="img" font-family="sans-serif">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def _figure(trial: Trial) -> float:
    return trial["p99_ms" if trial["contender"] == "Cronce" else "best_p99_ms"]


def _text(x: float, y: float, words: str, size: int, colour: str = _INK) -> str:
    return f'<text x="{x:.1f}" y="{y}" font-size="{size}" fill="{colour}">{escape(words)}</text>'
