"""Prints times, and our speed relative to a peer.

A row's `time_s` judges it. Where that is queued, `whole_call_s` may stand beside it in brackets.
"""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

from harness.comparing import Row
from tuner.cli.output import format_time


def time_cell(row: Row, name: str) -> str:
    return _cell([format_time(times[name]) for times in _methods(row) if name in times])


def speed_cell(row: Row, ours: str, peer: str) -> str:
    return _cell([f"{t[peer] / t[ours]:.2f}" for t in _methods(row) if peer in t])


def errors_cell(row: Row) -> str:
    return " / ".join(f"{error:.0e}" for error in row["error"].values())


def print_mean_speed(label: str, rows: Sequence[Row], ours: str, peer: str) -> None:
    """Rows that lack either are left out."""
    for key, method in (("time_s", ""), ("whole_call_s", ", whole calls")):
        timed = [row[key] for row in rows if {ours, peer} <= {*row.get(key, ())}]
        speeds = [times[peer] / times[ours] for times in timed]
        if speeds:
            summary = f"geometric mean {geometric_mean(speeds):.3f}, least {min(speeds):.3f}"
            print(f"{label}{method}: {summary}, over {len(speeds)} shapes")


def print_variants(rows: Sequence[Row]) -> None:
    print_mean_speed("Untuned x Vendor", rows, "untuned", "vendor")
    print_mean_speed("With events x Vendor", rows, "events", "vendor")
    # A pick that beats the tuned config only shows that the tuning was short: it counts 1.
    shares = [min(1, row["time_s"]["ours"] / row["time_s"]["untuned"]) for row in rows]
    print(f"Untuned x tuned: geometric mean {geometric_mean(shares):.3f}, least {min(shares):.3f}")


def with_method(title: str, rows: Sequence[Row]) -> str:
    return f"{title}; queued (whole calls)" if "whole_call_s" in rows[0] else title


def _methods(row: Row) -> list[Mapping[str, float]]:
    return [row[key] for key in ("time_s", "whole_call_s") if key in row]


def _cell(figures: Sequence[str]) -> str:
    return " ".join([figures[0], *(f"({one})" for one in figures[1:])]) if figures else "-"
