"""The command that shows what the served lists have earned."""

import textwrap
from collections.abc import Sequence
from typing import Annotated, Literal

from typer import Option

import nextclick
from nextclick.cli.arguments import AsJson, ModelFolder
from nextclick.cli.output import print_table
from nextclick.results.answer import Comparison, Credited, Experiment, Results, Totals
from nextclick.results.verdict import percent

Breakdown = Literal["scenario", "position", "day"]

_WIDTH = 100


def results(
    model: ModelFolder,
    by: Annotated[Breakdown, Option(help="The table that follows the arms' totals.")] = "scenario",
    days: Annotated[int | None, Option(help="Only the latest days, with today. Default: all.")] = None,
    event_log: Annotated[str | None, Option(metavar="FILE", help="Where `serve` was told to keep it.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show the clicks, purchases and revenue that the served lists led to, and how the experiment stands."""
    found = nextclick.read_results(model, days=days, event_log=event_log)
    if as_json:
        print(found.model_dump_json())
    else:
        print_results(found, by)


def print_results(found: Results, by: Breakdown = "scenario") -> None:
    since = f" since {found.since}" if found.since else ""
    if found.arms:
        scope = ", in and outside experiments" if found.experiment else ""
        print(f"Credited to lists{since}{scope}:\n")
        _print_totals("Arm", [(arm.name, arm) for arm in found.arms])
        _print_breakdown(found, by)
        shop = found.shop
        print(
            f"\nThe whole shop had {shop.views:,} views, {shop.carts:,} additions to the cart, "
            f"{shop.purchases:,} purchases and a revenue of {shop.revenue:,.2f}."
        )
    else:
        print(f"No list has been served{since or ' yet'}.")
    if found.earlier_experiments:
        before = max(found.earlier_experiments, key=lambda experiment: experiment.number)
        print(f"\n{textwrap.fill(f'Experiment {before.number}, which has ended: {before.verdict}', _WIDTH)}")
    if found.experiment:
        _print_experiment(found.experiment)
    for warning in found.warnings:
        print(f"\n{textwrap.fill(f'Warning: {warning}', _WIDTH)}")


def _print_breakdown(found: Results, by: Breakdown) -> None:
    def label(name: object, arm: str) -> str:
        return f"{name}, {arm}" if len(found.arms) > 1 else str(name)

    print()
    if by == "day":
        _print_totals("Day (UTC)", [(label(row.day, row.arm), row) for row in found.days])
    elif by == "scenario":
        slots = sorted(found.slots, key=lambda slot: (slot.scenario, slot.placement or ""))
        names = [f"{slot.scenario} ({slot.placement})" if slot.placement else slot.scenario for slot in slots]
        _print_totals("Scenario", [(label(name, slot.arm), slot) for name, slot in zip(names, slots, strict=True)])
    else:
        rows = [
            [label(row.position, row.arm), f"{row.shown:,}", _share(row.clicks, row.shown), *_credited(row)]
            for row in sorted(found.positions, key=lambda row: row.position)
        ]
        print_table([["Position", "Shown", "Clicked", "Clicks", "Carts", "Purchases", "Revenue"], *rows])


def _print_totals(heading: str, totals: Sequence[tuple[str, Totals]]) -> None:
    rows = [[name, f"{row.lists:,}", _share(row.clicked_lists, row.lists), *_credited(row)] for name, row in totals]
    print_table([[heading, "Lists", "Clicked", "Clicks", "Carts", "Purchases", "Revenue"], *rows])


def _credited(row: Credited) -> list[str]:
    return [f"{row.clicks:,}", f"{row.carts:,}", f"{row.purchases:,}", f"{row.revenue:,.2f}"]


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def _print_experiment(experiment: Experiment) -> None:
    end = f" to {experiment.ended:%Y-%m-%d %H:%M} UTC, when {experiment.ended_because}" if experiment.ended else " UTC"
    print(f"\nExperiment {experiment.number}, from {experiment.started:%Y-%m-%d %H:%M}{end}")
    print("Visitors:", ", ".join(f"{arm.visitors:,} in {arm.name}" for arm in experiment.arms))
    for pair in dict.fromkeys((one.arm, one.baseline) for one in experiment.comparisons):
        rows = [_comparison(one) for one in experiment.comparisons if (one.arm, one.baseline) == pair]
        print()
        print_table([["All that they did", *pair, "Difference", f"{experiment.confidence:.0%} interval"], *rows])
    print(f"\n{textwrap.fill(experiment.verdict, _WIDTH)}")


def _comparison(one: Comparison) -> list[str]:
    means = [f"{mean:.1%}" if one.metric == "buyers" else f"{mean:,.2f}" for mean in (one.arm_mean, one.baseline_mean)]
    if not one.lift:
        return [one.label, *means, "-", "-" if one.difference else "too little data"]
    high = "or more" if one.lift.high is None else f"to {percent(one.lift.high, '+')}"
    return [one.label, *means, percent(one.lift.estimate, "+"), f"{percent(one.lift.low, '+')} {high}"]
