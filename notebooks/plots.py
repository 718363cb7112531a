"""The notebooks' figures. Each takes the frame that its cell queried."""

from itertools import cycle

import matplotlib
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

# More lines than this can't be told apart. The tables beside the figures hold every row.
MOST_LINES = 8
MARKERS = "osD^vP*X"

matplotlib.rcParams.update(
    {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.grid": True,
        "axes.axisbelow": True,
        "axes.titlelocation": "left",
        "grid.alpha": 0.25,
        "legend.frameon": False,
        # A dollar sign in a name is no formula.
        "text.parse_math": False,
    }
)


def _panels(titles: list[str], *, stacked: bool) -> tuple[Figure, list[Axes]]:
    count = len(titles)
    figure = Figure(figsize=(10, 2.2 * count if stacked else 3.8), layout="constrained")
    grid = figure.subplots(count if stacked else 1, 1 if stacked else count, sharex=stacked, squeeze=False)
    panels: list[Axes] = list(grid.flat)
    for panel, title in zip(panels, titles, strict=True):
        panel.set_title(title)
    return figure, panels


def _largest_groups(frame: pl.DataFrame, by: str) -> list[tuple[str, pl.DataFrame]]:
    groups = sorted(frame.partition_by(by), key=len, reverse=True)
    return [(group[by][0], group) for group in groups[:MOST_LINES]]


def around_incident(series: pl.DataFrame, lasted_seconds: float) -> Figure:
    """One line a service, in the frame's order, with the incident shaded."""
    titles = {
        "p95_ms": "p95 latency (ms)",
        "own_ms": "Own time per request, without waiting on calls (ms)",
        "error_rate": "Errors",
        "requests_per_second": "Requests a second",
    }
    figure, panels = _panels(list(titles.values()), stacked=True)
    services = series.partition_by("service")[:MOST_LINES]
    for panel, column in zip(panels, titles, strict=True):
        panel.axvspan(0, lasted_seconds, color="tab:red", alpha=0.08)
        for rows, style in zip(services, cycle(["-", "--", ":", "-."])):
            panel.plot(rows["second"], rows[column].to_numpy(), style, label=rows["service"][0])
        if column.endswith("_ms") and (series[column] > 0).any():
            panel.set_yscale("log")
            panel.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            panel.tick_params(which="minor", labelleft=False)
    panels[2].yaxis.set_major_formatter(PercentFormatter(1))
    panels[2].set_ylim(-0.03, 1.03)
    panels[3].set_ylim(bottom=0)
    panels[3].set_xlabel("Seconds since the incident opened")
    figure.legend(handles=panels[0].get_lines(), loc="outside right upper")
    return figure


def by_recurrence(recurrences: pl.DataFrame) -> Figure:
    """The most frequent faults. An unresolved recurrence leaves a gap in its line."""
    figure, panels = _panels(["Seconds to detect", "Seconds to recover"], stacked=False)
    for panel, column in zip(panels, ["detect_seconds", "recover_seconds"], strict=True):
        for (fault, rows), marker in zip(_largest_groups(recurrences, "fault"), MARKERS, strict=False):
            panel.plot(rows["recurrence"], rows[column].to_numpy(), marker=marker, label=fault)
        panel.set_xlabel("Recurrence")
        panel.set_ylim(bottom=0)
        panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(handles=panels[0].get_lines(), loc="outside right upper")
    return figure


def k_and_false_positives(history: pl.DataFrame, by_k: pl.DataFrame) -> Figure:
    figure, (over_time, verdicts) = _panels(
        ["k over time (UTC)", "Incidents, by k when they opened"], stacked=False
    )
    for (service, rows), marker in zip(_largest_groups(history, "service"), MARKERS, strict=False):
        times = [rows["time"][0], *rows["time"]]
        over_time.step(times, [rows["old_k"][0], *rows["k"]], where="post", marker=marker, label=service)
    dates = AutoDateLocator(maxticks=7)  # type: ignore[no-untyped-call]
    over_time.xaxis.set_major_locator(dates)
    over_time.xaxis.set_major_formatter(ConciseDateFormatter(dates))  # type: ignore[no-untyped-call]
    over_time.legend()
    verdicts.bar(by_k["k"], by_k["true_positives"], 0.07, label="True positives")
    verdicts.bar(
        by_k["k"], by_k["false_positives"], 0.07, by_k["true_positives"], hatch="//", label="False positives"
    )
    verdicts.set_xlabel("k")
    verdicts.yaxis.set_major_locator(MaxNLocator(integer=True))
    verdicts.use_sticky_edges = False
    verdicts.margins(y=0.2)
    verdicts.set_ylim(bottom=0)
    verdicts.legend(ncols=2, loc="upper left")
    return figure


def remedies(record: pl.DataFrame) -> Figure:
    """The first rows of the frame, from the top."""
    shown = record.head(2 * MOST_LINES).reverse()
    figure, (panel,) = _panels(["Remedies that were run"], stacked=False)
    figure.set_figheight(1.2 + 0.3 * len(shown))
    names = shown["action"] + " " + shown["service"]
    panel.barh(names, shown["worked"], label="Worked")
    panel.barh(
        names,
        shown["tried"] - shown["worked"],
        left=shown["worked"],
        hatch="//",
        label="Failed, or no credit",
    )
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right upper")
    return figure
