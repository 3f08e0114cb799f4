"""Medians of the overhead benchmark's runs, and wick's standing against each target."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from measure import print_table
from overhead_profilers import PEERS, PROFILERS
from overhead_run import Figures
from overhead_workloads import WORKLOADS

ALONE = "none"
SLOW_DOWN_WORKLOAD = "exec"
MAIN_WORKLOADS = ("native", "build", "large")
MAIN_RATES_HZ = (19, 97)
RUNTIME_WORKLOADS = ("go", "node", "java", "python")
OTHER_LIMIT = 1 / 2
COMPLETE_WORKLOADS = ("build", "short")
COMPLETE_PERCENT = 99
LOSSLESS_RATE_HZ = 997
# A low cost is no pass if wick did less work than the peer, beyond sampling noise.
DELIVERY_NOISE_POINTS = 5


@dataclass(frozen=True)
class Result:
    """One line of the results file."""

    workload: str
    rate_hz: int
    profiler: str
    version: str
    host: str
    figures: Figures


@dataclass(frozen=True)
class Target:
    title: str
    figure: str
    limit: float  # of wick's figure over the best peer's, on the main workloads and rates
    ours: str = "wick"
    peers: Sequence[str] = tuple(name for name in PEERS if not PROFILERS[name].warmed_by)


TARGETS = [
    Target("Steady CPU, % of a core", "steady_cpu_percent", 1 / 4),
    Target("Start CPU, cold cache, s", "start_cpu_s", 1 / 2),
    Target("Peak MiB, warm cache", "peak_mib", 1 / 3, ours="wick-warm", peers=PEERS),
    Target("Peak MiB, cold cache", "peak_mib", 1 / 2, peers=["lightswitch-named"]),
    Target("First complete sample, s", "first_complete_s", 1 / 2),
]
COLUMNS = {
    "steady_cpu_percent": ("Steady CPU %", ".3f"),
    "bpf_us_per_sample": ("BPF µs", ".1f"),
    "start_cpu_s": ("Start CPU s", ".2f"),
    "peak_mib": ("Peak MiB", ".1f"),
    "first_complete_s": ("First s", ".2f"),
    "delivered_percent": ("Delivered %", ".1f"),
    "complete_percent": ("Complete %", ".1f"),
    "cold_percent": ("Cold %", ".1f"),
    "mib_per_day": ("MiB a day", ".0f"),
    "slow_down_percent": ("Slow-down %", ".1f"),
    "other_cpu_percent": ("Other CPU %", ".0f"),
}

Case = dict[str, Figures]  # one workload at one rate, by profiler


def is_in_brief(workload: str, rate_hz: int, profiler: str) -> bool:
    """Every target once: the other workloads at one rate, beside the peers that set their lines."""
    if rate_hz == LOSSLESS_RATE_HZ:
        return profiler == "wick" and workload in ("native", "build")
    if workload in MAIN_WORKLOADS:
        return profiler != "lightswitch-raw-warm" and (profiler != "perf" or rate_hz == 97)
    if workload in RUNTIME_WORKLOADS:  # only one peer knows their frames
        return rate_hz == 97 and profiler in ("wick", "otel")
    return rate_hz == 97 and profiler in (ALONE, "wick", "otel", "lightswitch-raw")


def summarise(rounds: list[Figures]) -> Figures:
    names = {name for figures in rounds for name in figures}
    summary = {n: statistics.median(f[n] for f in rounds if n in f) for n in names}
    if "lost_samples" in names:  # a median would hide a round that lost some
        summary["lost_samples"] = sum(figures.get("lost_samples", 0) for figures in rounds)
    return summary | {"rounds": len(rounds)}


def cases(results: list[Result]) -> dict[tuple[str, int], Case]:
    rounds: dict[tuple[str, int, str], list[Figures]] = defaultdict(list)
    for result in results:
        rounds[result.workload, result.rate_hz, result.profiler].append(result.figures)
    found: dict[tuple[str, int], Case] = defaultdict(dict)
    workloads, profilers = list(WORKLOADS), [ALONE, *PROFILERS]
    for key in sorted(rounds, key=lambda k: (workloads.index(k[0]), k[1], profilers.index(k[2]))):
        found[key[:2]][key[2]] = summarise(rounds[key])
    for case in found.values():
        alone = case.pop(ALONE, None)
        for figures in case.values():
            if alone and "jobs_per_s" in figures:
                slow_down = alone["jobs_per_s"] / figures["jobs_per_s"] - 1
                figures["slow_down_percent"] = 100 * slow_down
    return found


def values(case: Case, names: Sequence[str], figure: str) -> list[tuple[float, str]]:
    return [(case[name][figure], name) for name in names if figure in case.get(name, {})]


def verdict(passed: bool) -> str:
    return "pass" if passed else "MISS"


def delivers_less(case: Case, peer: str) -> bool:
    shares = values(case, ["wick", PROFILERS[peer].warmed_by or peer], "delivered_percent")
    if len(shares) < 2:  # a run of the start alone
        return False
    (ours, _), (theirs, _) = shares
    return ours < min(theirs, 100) - DELIVERY_NOISE_POINTS


def ratio_rows(case: Case, is_main: bool) -> Iterator[list[str]]:
    for target in TARGETS:
        ours = case.get(target.ours, {}).get(target.figure)
        peers = values(case, target.peers, target.figure)
        if ours is None or not peers:
            continue
        best, peer = min(peers)
        limit = target.limit if is_main else OTHER_LIMIT
        outcome = verdict(ours <= limit * best)
        if delivers_less(case, peer):
            outcome = "MISS: fewer samples"
        figures = [f"{ours:.3g}", f"{best:.3g} {peer}", f"{ours / best:.2f}"]
        yield [target.title, *figures, f"≤ {limit:.2f}", outcome]


def other_rows(case: Case, workload: str, rate_hz: int) -> Iterator[list[str]]:
    wick = case.get("wick", {})
    if workload in COMPLETE_WORKLOADS and "complete_percent" in wick:
        ours = wick["complete_percent"]
        best, peer = max(values(case, PEERS, "complete_percent"), default=(0.0, ""))
        against = [f"{best:.1f} {peer}", f"{ours / best:.2f}"] if best else ["", ""]
        outcome = verdict(ours >= COMPLETE_PERCENT)
        yield ["Complete stacks, %", f"{ours:.1f}", *against, f"≥ {COMPLETE_PERCENT}%", outcome]
    if "slow_down_percent" in wick and (peers := values(case, PEERS, "slow_down_percent")):
        ours, (best, peer) = wick["slow_down_percent"], min(peers)
        # Of the time per job: the slow-downs themselves can be zero or negative.
        ratio = (100 + ours) / (100 + best)
        figures = [f"{ours:.1f}", f"{best:.1f} {peer}", f"{ratio:.2f}"]
        yield ["Slow-down, %", *figures, "≤ 1.00", verdict(ratio <= 1)]
    if rate_hz == LOSSLESS_RATE_HZ and "lost_samples" in wick:
        lost = wick["lost_samples"]
        yield ["Samples lost", f"{lost:.0f}", "", "", "0", verdict(lost == 0)]


def print_tables(results: list[Result]) -> None:
    """Only each profiler's latest build counts, so one file can serve while wick is tuned."""
    versions = {result.profiler: result.version for result in results}
    current = [result for result in results if result.version == versions[result.profiler]]
    for host in sorted({result.host for result in current}):
        print(f"Host: {host}\n")
    print_table(["Profiler", "Version"], (row for row in versions.items() if row[0] != ALONE))

    found = cases(current)
    print_table(
        ["Workload", "Hz", "Profiler", "Rounds", *(title for title, _ in COLUMNS.values())],
        (
            [*key, name, figures["rounds"]]
            + [format(figures[f], spec) if f in figures else "" for f, (_, spec) in COLUMNS.items()]
            for key, case in found.items()
            for name, figures in case.items()
        ),
    )
    rows = [
        [workload, rate_hz, *row]
        for (workload, rate_hz), case in found.items()
        for row in (
            *ratio_rows(case, workload in MAIN_WORKLOADS and rate_hz in MAIN_RATES_HZ),
            *other_rows(case, workload, rate_hz),
        )
    ]
    if rows:
        print_table(["Workload", "Hz", "Line", "wick", "Best peer", "Ratio", "Target", ""], rows)
