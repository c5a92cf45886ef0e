"""Draws served and refused requests over time, one row for each client."""

import math
from collections import Counter

from kit.servers import Hit

WIDTH, LEFT, TOP, ROW = 860, 190, 50, 70
STEP, TALLEST = 0.2, 50
SERVED, REFUSED = "#2f7fbf", "#e0702a"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'


def draw(clients: dict[str, list[Hit]], calls: int) -> str:
    seconds = math.ceil(max(hits[-1].time for hits in clients.values()) + STEP)
    scale, bottom = (WIDTH - LEFT - 20) / seconds, TOP + ROW * len(clients)
    counts = {
        name: Counter((int(hit.time / STEP), hit.status == 200) for hit in hits) for name, hits in clients.items()
    }
    unit = (ROW - 8) / TALLEST

    parts = [
        text(
            12,
            26,
            f"{calls} calls with 2 retries to an API that takes 10 at once. Requests in each {STEP} s, up to {TALLEST}:",
        ),
        text(WIDTH - 170, 26, "■ served", f'fill="{SERVED}"'),
        text(WIDTH - 90, 26, "■ refused", f'fill="{REFUSED}"'),
    ]
    for row, (name, hits) in enumerate(clients.items()):
        base, lost = TOP + ROW * (row + 1), calls - sum(hit.status == 200 for hit in hits)
        parts += [
            text(12, base - 24, name, 'font-weight="bold"'),
            text(12, base - 6, f"{lost} lost, {len(hits)} requests"),
        ]
        parts.append(f'<path d="M{LEFT} {base}H{WIDTH - 20}" stroke="#bbb"/>')
        for served, colour in [(True, SERVED), (False, REFUSED)]:
            bars = []
            for step in sorted(step for step, kind in counts[name] if kind == served):
                below = 0 if served else counts[name][step, True]
                height = min(counts[name][step, served], TALLEST - below)
                bars.append(f"M{LEFT + (step + 0.5) * STEP * scale:.1f} {base - below * unit:.1f}v{-height * unit:.1f}")
            parts.append(f'<path d="{"".join(bars)}" stroke="{colour}" stroke-width="{STEP * scale * 0.85:.1f}"/>')
    parts += [
        text(LEFT + second * scale, bottom + 20, f"{second} s") for second in range(0, seconds, max(2, seconds // 8))
    ]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 32}" font-family="sans-serif" font-size="14">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])
