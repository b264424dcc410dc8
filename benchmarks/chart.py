"""Draws docs/speed.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
OURS, PEER, LIMIT = "#d97706", "#94a3b8", "#e2e8f0"


def rates() -> dict[str, str]:
    """Each row's name and its rate, or range of rates, as written."""
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    table = page[page.index("| (200,9) solver") :].partition("\n\n")[0]
    return dict(re.findall(r"^\| (.+?) \| (\d.+?) \|", table, re.MULTILINE))


def draw(rows: dict[str, str]) -> Figure:
    figure = Figure(figsize=(7.2, 2.5), layout="constrained")
    axes = figure.subplots()
    for number, (name, text) in enumerate(rows.items()):
        ends = [int(rate.replace(",", "")) for rate in text.split(" to ")]
        left, right = ends if len(ends) == 2 else (0, ends[0])
        bar = axes.barh(name, right - left, left=left, color=LIMIT if left else PEER)
        axes.bar_label(
            bar, [text], padding=0 if left else 4, label_type="center" if left else "edge"
        )
        if number == 0:
            bar[0].set_color(OURS)
    axes.invert_yaxis()
    axes.set_title("Equihash (200,9) solutions a second on one NVIDIA H100", loc="left")
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.set_xticks([])
    axes.tick_params(length=0)
    return figure


if __name__ == "__main__":
    # Text stays text, and the same table gives the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speed"}):
        draw(rates()).savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
