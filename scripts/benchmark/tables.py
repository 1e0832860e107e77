"""The benchmark's results as Markdown tables."""

from collections.abc import Iterable, Iterator
from typing import Any

Results = dict[str, Any]


def tables(results: Results) -> Iterator[str]:
    machine = results["machine"]
    yield (
        f"{machine['device']}, {machine['threads']} threads, torch {machine['torch']}, float32, batch 32. "
        f"Matrix products reach {machine['operations_a_second'] / 1e9:,.0f} GFLOP/s."
    )
    if epochs := results.get("epochs"):
        yield (
            f"Seconds an epoch: the median of {results['repeats']} turns ± half their range, and each baseline as a "
            "multiple of ours. `timed` is the share of an epoch that was run, for ours and for the tutorial."
        )
        head = ["network", "ours", "resident", "resident, channels last", "tutorial (workers)", "timed"]
        rows = (_epoch_row(name, case, machine["operations_a_second"]) for name, case in epochs.items())
        yield _table([*head, "full check", "of matrix rate", "peak MB"], rows)
    if measures := results.get("measures"):
        yield "Seconds a measure. The three sums of losses take under a millisecond."
        head = ["network", "PAC-Bayes σ", "value sensitivity", "a gradient variance", "loop over examples", "timed"]
        rows = (_measure_row(name, case, (epochs or {}).get(name)) for name, case in measures.items())
        yield _table([*head, "all seven, in epochs", "peak MB"], rows)
    for name, case in results.get("own", {}).items():
        yield f"Seconds on {case['examples']:,} examples, for {name} and for a user's copy of it."
        head = ["work", "ours", "the user's", "as a multiple of ours", "values differ by"]
        yield _table(head, (_own_row(work, case) for work in case["seconds"]))
    if searches := results.get("sigma"):
        yield _table(["trained network", "σ", "passes", "plain search's σ", "its passes"], map(_sigma_row, searches))
    if sharing := results.get("sharing"):
        rows = (
            [name, runs, f"{rate:,.0f}", f"{rate / rates['1']:.2f}×"]
            for name, rates in sharing.items()
            for runs, rate in rates.items()
        )
        yield _table(["network", "runs at once", "epochs an hour", "gain"], rows)
    for unit, sizes in results.get("memory", {}).items():
        yield f"Memory over {len(sizes)} {unit}: {sizes[1]:.0f} MB after the second, {sizes[-1]:.0f} MB after the last."


def _epoch_row(name: str, case: Results, rate: float) -> list[str]:
    times, shares = case["seconds"], case["share_timed"]
    ours = times["ours"]["median"]

    def beside(baseline: str) -> str:
        return f"{times[baseline]['median'] / ours:.2f}× {_half_range(times[baseline])}" if baseline in times else ""

    return [
        name,
        f"{_figure(ours)} {_half_range(times['ours'])}",
        beside("resident"),
        beside("resident_channels_last"),
        f"{beside('tutorial')} ({case['tutorial_workers']})",
        f"{_share(shares['ours'])}, {_share(shares['tutorial'])}",
        _figure(times["full_check"]["median"]),
        f"{case['operations'] / ours / rate:.0%}",
        f"{case['peak_megabytes']:,.0f}",
    ]


def _measure_row(name: str, case: Results, epochs: Results | None) -> list[str]:
    times = {measure: value["median"] for measure, value in case["seconds"].items()}
    loop, variance = times.pop("loop"), (times["initial_grad_variance"] + times["final_grad_variance"]) / 2
    return [
        name,
        _figure(times["pac_bayes_sharpness"]),
        _figure(times["value_sensitivity"]),
        f"{_figure(variance)} {_half_range(case['seconds']['final_grad_variance'])}",
        f"{loop / variance:.1f}× {_half_range(case['seconds']['loop'])}",
        _share(case["share_timed"]["measures"]),
        f"{sum(times.values()) / epochs['seconds']['ours']['median']:.1f}" if epochs else "",
        f"{case['peak_megabytes']:,.0f}",
    ]


def _own_row(work: str, case: Results) -> list[str]:
    times, values = case["seconds"][work], case["values"].get(work)
    return [
        work,
        *(f"{_figure(times[whose]['median'])} {_half_range(times[whose])}" for whose in ("ours", "own")),
        f"{times['own']['median'] / times['ours']['median']:.2f}×",
        f"{abs(values['own'] - values['ours']) / (abs(values['ours']) or 1):.0e}" if values else "",
    ]


def _sigma_row(row: Results) -> list[str]:
    ours = f"{row['sigma']:.5f} ±{row['relative_error']:.1%}"
    plain = f"{row['plain_sigma']:.5f} ±{row['plain_relative_error']:.1%}"
    return [row["run"], ours, f"{row['passes']:.1f}", plain, str(row["plain_passes"])]


def _half_range(times: Results) -> str:
    return f"±{(times['most'] - times['least']) / 2 / times['median']:.0%}"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _share(value: float) -> str:
    return f"{value:.0%}" if value >= 0.1 else f"{value:.1%}"


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])
