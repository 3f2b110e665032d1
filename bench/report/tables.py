"""The docs' generated blocks, as Markdown."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import starmap
from statistics import geometric_mean

from ..case import Case
from ..results import FLOOR, OURS, OURS_ANY_LENGTH, OURS_INVARIANT, PYTORCH, Result
from .record import Comparison, Record


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], ends_in_text: bool = False) -> str:
    """The first column is text, and the others are numbers."""
    rule = ["---", *["--:"] * (len(header) - 2), "---" if ends_in_text else "--:"]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])


def _time(microseconds: float | None) -> str:
    return "" if microseconds is None else f"{microseconds:.{2 if microseconds < 10 else 1}f}"


def _mean(ratios: Iterable[float]) -> str:
    mean = geometric_mean(ratios)
    return f"{mean:.{2 if mean < 10 else 1}f}"


def _range(ratios: Sequence[float]) -> str:
    return f"{_mean([min(ratios)])} to {_mean([max(ratios)])}"


def _marked(peer: Result) -> str:
    return peer.contender + "†" * peer.another_run + "‡" * peer.dependent_launch


def _versions(record: Record) -> str:
    def listed(another_run: bool) -> str:
        peers = [each for each in record.results if each.is_peer and each.another_run == another_run]
        return ", ".join(sorted({each.version for each in peers if each.version}, key=str.lower)) or "none"

    return (
        f"- GPU: {record.results[0].gpu}.\n"
        f"- Peers timed in the same run: {listed(False)}.\n"
        f"- Peers from another run, marked †: {listed(True)}."
    )


# The README's first table: a job's description, and its case.
_HEADLINES = {
    "Search: the best 10 of 1M vectors, for 10,000 queries": "topk_of_products f16 10000x1000000x128 k=10",
    "The same with the best 100": "topk_of_products f16 10000x1000000x128 k=100",
    "k-means: assign 4M vectors to 1,024 centres": "argmax_of_products f16 4000000x1024x128",
    "A contrastive loss of 65,536 pairs": "logprob_of_products bf16 65536x65536x128",
    "MaxSim of 2,048 tokens with 1M": "maxsim bf16 2048x1048576x128 group=128",
}


def _products(record: Record) -> str:
    cases = {each.case: each for each in record.comparisons("products")}

    def line(title: str, name: str) -> list[str]:
        case = cases[name]
        times = (case.floor, case.ours, case.fastest_peer.microseconds, case.pytorch)
        return [title, *(f"{time / 1000:.1f}" for time in times)]

    header = ["Milliseconds, for vectors of 128", "Floor", "xorlane", "cuBLAS, then xorlane", "PyTorch"]
    return _table(header, starmap(line, _HEADLINES.items()))


def _speed(record: Record) -> str:
    def line(family: str, title: str) -> list[str]:
        cases = record.comparisons(family)
        return [
            f"{title}, {len(cases)} cases",
            _mean(each.ours / each.floor for each in cases),
            _mean(each.speed_up for each in record.contested(family)),
            _mean(each.pytorch / each.ours for each in cases),
        ]

    header = ["", "Time, x the floor", "Speed-up over the fastest peer", "Speed-up over PyTorch"]
    table = _table(header, starmap(line, record.families.items()))
    return (
        table
        + "\n\n![Each family's times for xorlane, the fastest peer and PyTorch](docs/pictures/benchmark.svg)"
    )


def _summary(record: Record) -> str:
    def line(family: str, title: str) -> list[str]:
        cases, contested = record.comparisons(family), record.contested(family)
        winners = Counter(_marked(each.fastest_peer) for each in contested).most_common()
        return [
            title,
            _mean(each.ours / each.floor for each in cases),
            _mean(each.fastest_peer.microseconds / each.floor for each in contested),
            _mean(each.pytorch / each.floor for each in cases),
            _mean(each.speed_up for each in contested),
            _range([each.speed_up for each in contested]),
            ", ".join(f"{name} {count}" for name, count in winners),
        ]

    header = [
        "Family",
        "xorlane, x floor",
        "Fastest peer, x floor",
        "PyTorch, x floor",
        "Speed-up",
        "Its range",
    ]
    lines = starmap(line, record.families.items())
    return _table([*header, "Fastest peers, with their numbers of cases"], lines, ends_in_text=True)


def _cases(record: Record) -> str:
    def line(case: Comparison) -> list[str]:
        times = [case.floor, case.ours, case.ours_dependent, case.pytorch]
        peer = f"{_time(case.fastest_peer.microseconds)} {_marked(case.fastest_peer)}"
        return [case.case, *map(_time, times), f"{case.ours / case.floor:.2f}", f"{case.speed_up:.2f}", peer]

    header = ["Floor", "xorlane", "xorlane‡", "PyTorch", "x floor", "Speed-up", "Fastest peer"]
    return "\n\n".join(
        _table([title, *header], map(line, record.comparisons(family)), ends_in_text=True)
        for family, title in record.families.items()
    )


def _options(record: Record) -> str:
    cases = [case for family in record.families for case in record.comparisons(family)]
    plain = {case.case: case.ours for case in cases}
    # For each line of the table, each case's time over its plain time.
    ratios = {"Dependent launch": {case.case: case.ours_dependent / case.ours for case in cases}}

    def add(title: str, case: Case, time: float) -> None:
        ratios.setdefault(title, {})[case.name] = time / plain[case.name]

    for name, times in record.times("options").items():
        case = Case.parse(name)
        add("Any length", case, times[OURS_ANY_LENGTH])
        if OURS_INVARIANT in times:
            axis = "last" if case.is_along_last_axis else "outer"
            add(f"Batch invariant, {axis} axis", case, times[OURS_INVARIANT])
    for name, times in record.times("data").items():
        case = Case.parse(name)
        family = "Sampler" if case.operation == "sample" else "Top-k"
        add(f"{family} on {case.data} data", replace(case, data=None), times[OURS])
    for name, times in record.times("fused").items():
        case = Case.parse(name)
        form = " ".join([case.operation, *(f"{k}={v}" for k, v in case.options.items() if k != "k")])
        add(
            f"Top-k fused as `{form}`",
            replace(case, operation="topk", options={"k": case.options["k"]}),
            times[OURS],
        )

    lines = (
        [
            title,
            str(len(each)),
            _mean(each.values()),
            _range([*each.values()]),
            max(each, key=each.__getitem__),
        ]
        for title, each in ratios.items()
    )
    return _table(["Option", "Cases", "Time, x plain", "Its range", "Worst case"], lines, ends_in_text=True)


def _side_by_side(record: Record, suite: str, title: str, columns: dict[str, str], unit: float = 1) -> str:
    """One line for each case. `columns` maps contenders to headings, and `unit` is in microseconds."""
    lines = (
        [case, *(_time(times[name] / unit if name in times else None) for name in columns)]
        for case, times in record.times(suite).items()
    )
    return _table([title, *columns.values()], lines)


def _calls(record: Record) -> str:
    from_cpp = {OURS: "One-line call", "xorlane, Plan": "Plan", "cuLaunchKernel": "Bare cuLaunchKernel"}
    compilers = {OURS: "xorlane", "Triton": "Triton"}
    tables = [
        _side_by_side(record, "calls", "From Python, µs", {OURS: "xorlane", PYTORCH: "PyTorch"}),
        _side_by_side(record, "launches", "From C++, µs", from_cpp),
        _side_by_side(record, "compiles", "First call, ms", compilers, unit=1000),
    ]
    return "\n\n".join(tables)


def _device_functions(record: Record) -> str:
    def best(times: dict[str, float], prefix: str) -> float:
        """The least time over the numbers of items. A contender is named like "CUB, 8 items"."""
        return min(time for name, time in times.items() if name.rpartition(", ")[0] == prefix)

    by_tile: dict[int, dict[str, str]] = {}
    transposes = []
    for name, times in record.times("device").items():
        case = Case.parse(name)
        if case.operation == "transpose":
            transposes.append([name, *(_time(times[each]) for each in (FLOOR, OURS, "xorlane, no swizzle"))])
            continue
        cells = by_tile.setdefault(case.shape[1], {})
        if case.operation == "topk":
            speed_ups = (best(times, "CUB") / best(times, ours) for ours in (OURS, "xorlane, sorted"))
            cells[f"Top {case.options['k']}"] = "{:.2f} ({:.2f})".format(*speed_ups)
        else:
            for title, suffix in (("Sum", ""), ("32 sums", ", 32 times")):
                cells[title] = f"{best(times, 'CUB' + suffix) / best(times, OURS + suffix):.2f}"
    header = ["Speed-up over CUB", *next(iter(by_tile.values()))]
    blocks = _table(header, ([f"A tile of {tile}", *cells.values()] for tile, cells in by_tile.items()))
    return blocks + "\n\n" + _table(["µs", "Floor", "Derived swizzle", "No swizzle"], transposes)


def _layouts(record: Record) -> str:
    columns = {OURS: "xorlane", "Triton from Python": "Triton from Python", "Triton in C++": "Triton in C++†"}
    return _side_by_side(record, "layouts", "Operation, µs", columns)


# By the names in the docs' markers.
BLOCKS: dict[str, Callable[[Record], str]] = {
    "products": _products,
    "speed": _speed,
    "versions": _versions,
    "summary": _summary,
    "cases": _cases,
    "options": _options,
    "calls": _calls,
    "device functions": _device_functions,
    "layouts": _layouts,
}
