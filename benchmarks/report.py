"""Measurements as Markdown tables and as a chart."""

from statistics import median

from benchmarks.engine import OURS


def side_by_side(title, rows):
    """Medians with half the range of their samples, and ours as a multiple of each peer."""
    peers = list(dict.fromkeys(name for row in rows.values() for name in row if name != OURS))

    def cells(row):
        yield _spread(row[OURS])
        for name in peers:
            yield _spread(row[name]) if name in row else ""
            yield f"**{median(row[OURS]) / median(row[name]):.2f}**" if name in row else ""

    header = [title, OURS, *(cell for name in peers for cell in (name, "ratio"))]
    _print_table(header, ([name, *cells(row)] for name, row in rows.items()))


def by_size(title, rows):
    """One figure, or several, for each size."""
    sizes = sorted({size for row in rows.values() for size in row})

    def cell(value):
        return " / ".join(map(_number, value if isinstance(value, tuple) else [value]))

    body = ([name, *(cell(row.get(size, ())) for size in sizes)] for name, row in rows.items())
    _print_table([title, *(f"{size:,}" for size in sizes)], body)


def chart(rows, path):
    """Bars for the crawls that every contender took part in."""
    from matplotlib import pyplot, rcParams

    rows = {title: row for title, row in rows.items() if len(row) == 3 and "stall" not in title}
    rows = {title: row for title, row in rows.items() if "MB" not in title}
    rcParams["svg.fonttype"] = "none"
    figure, axes = pyplot.subplots(figsize=(8, 4), layout="constrained")
    colours = dict(zip(next(iter(rows.values())), ["#b0b0b0", "#e69f00", "#0072b2"], strict=True))
    for offset, (name, colour) in enumerate(colours.items(), -1):
        places = [place + offset * 0.27 for place in range(len(rows))]
        rates = [median(row[name]) for row in rows.values()]
        bars = axes.barh(places, rates, 0.25, color=colour, label=name)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set_yticks(range(len(rows)), rows)
    axes.set(xlabel="Items a second in a whole crawl")
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path)


def _spread(samples):
    middle = median(samples)
    return f"{_number(middle)} ±{(max(samples) - min(samples)) / 2 / middle:.0%}"


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def _print_table(header, body):
    for cells in (header, ["---", *["--:"] * (len(header) - 1)], *body):
        print("|", " | ".join(cells), "|")
    print(flush=True)
