"""Compare wick's cost with other whole-host profilers'. docs/performance.md gives the method.

The peers' paths come from $OTEL_PROFILER and $LIGHTSWITCH.
"""

import argparse
import hashlib
import itertools
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from measure import read_proc
from overhead_bpf import run_time_counted
from overhead_profilers import INTERVAL_S, PEERS, PROFILERS, mount_tracefs_privately
from overhead_run import Figures, measure_alone, measure_profiler
from overhead_tables import ALONE, SLOW_DOWN_WORKLOAD, Result, is_in_brief, print_tables
from overhead_workloads import CPUS, PROGRAMS, WORKLOADS, missing_programs

RATES_HZ = ("19", "97", "997")
BETWEEN_RUNS_S = 1.5


@dataclass(frozen=True)
class Run:
    workload: str
    rate_hz: int
    profiler: str
    steady_s: int

    def expected_s(self) -> float:
        start_s = 0 if self.profiler == ALONE else INTERVAL_S + BETWEEN_RUNS_S
        return WORKLOADS[self.workload].warm_up_s + start_s + self.steady_s


def add_list(parser: argparse.ArgumentParser, option: str, choices: Collection[str]) -> None:
    def parse(text: str) -> list[str]:
        names = [name.strip().lower() for name in text.split(",")]
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(choices)}")
        return list(dict.fromkeys(names))

    help_text = f"some of {', '.join(choices)} (default: all)"
    parser.add_argument(option, type=parse, default=list(choices), metavar="A,B", help=help_text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_list(parser, "--profilers", PROFILERS)
    add_list(parser, "--workloads", WORKLOADS)
    add_list(parser, "--rates", RATES_HZ)
    parser.add_argument("--rounds", type=int, default=3, help="(default: 3)")
    parser.add_argument(
        "--steady",
        type=int,
        default=2 * INTERVAL_S,
        metavar="SECONDS",
        help=f"a multiple of {INTERVAL_S}; 0 measures only the start (default: %(default)s)",
    )
    parser.add_argument(
        "--results",
        type=Path,
        default=PROGRAMS / time.strftime("overhead-%Y%m%d-%H%M%S.jsonl"),
        metavar="FILE",
        help="append each run here; the tables cover the whole file (default: a new one)",
    )
    parser.add_argument("--brief", action="store_true", help="only the runs that targets need")
    parser.add_argument("--print", action="store_true", help="only print the tables of --results")
    parser.add_argument("--dry-run", action="store_true", help="only print the expected duration")
    options = parser.parse_args()
    if options.steady < 0 or options.steady % INTERVAL_S:
        parser.error(f"--steady must be a multiple of {INTERVAL_S}, to hold whole windows")
    if options.print and not options.results.exists():
        parser.error("--print needs an existing --results FILE")
    return options


def log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def available(names: list[str], lacks: Callable[[str], str]) -> list[str]:
    for name in filter(lacks, names):
        log(f"skipping {name}: {lacks(name)}")
    return [name for name in names if not lacks(name)]


def plan(options: argparse.Namespace) -> Iterator[list[Run]]:
    """Groups of runs that share a cache: a profiler, then its warm run."""
    profilers = available(
        options.profilers, lambda n: "" if PROFILERS[n].program else "no path to it (see --help)"
    )
    workloads = available(
        options.workloads,
        lambda n: ", ".join(f"no {program}" for program in missing_programs(WORKLOADS[n])),
    )
    cold = list(dict.fromkeys(PROFILERS[name].warmed_by or name for name in profilers))
    for turn, workload, rate in itertools.product(range(options.rounds), workloads, options.rates):
        names = [ALONE, *cold] if workload == SLOW_DOWN_WORKLOAD and options.steady else cold
        for index in range(len(names)):
            name = names[(index + turn) % len(names)]  # no profiler always goes first
            warm = [other for other in profilers if PROFILERS[other].warmed_by == name]
            first = Run(workload, int(rate), name, options.steady)
            group = [first, *(Run(workload, int(rate), other, 0) for other in warm)]
            yield [
                run
                for run in group
                if not options.brief or is_in_brief(run.workload, run.rate_hz, run.profiler)
            ]


@cache
def version(name: str) -> str:
    if name == ALONE:
        return ""
    program = PROFILERS[name].program
    assert program
    stated = subprocess.check_output([program, "--version"], text=True).strip()
    with open(program, "rb") as binary:
        return (
            f"{stated} (SHA-256 {hashlib.file_digest(binary, 'sha256').hexdigest()[:12]})".strip()
        )


def host() -> str:
    models = re.findall(r"model name\s*: (.*)", read_proc("/proc/cpuinfo")) or ["CPU"]
    return f"{CPUS} x {models[0]}, {platform.machine()}, Linux {platform.release()}"


def measure(run: Run, cache_dir: Path) -> Figures:
    workload = WORKLOADS[run.workload]
    with tempfile.TemporaryDirectory(prefix="wick-bench-") as scratch:
        if run.profiler == ALONE:
            return measure_alone(workload, run.steady_s, Path(scratch))
        profiler = PROFILERS[run.profiler]
        return measure_profiler(
            profiler, workload, run.rate_hz, run.steady_s, Path(scratch), cache_dir
        )


def measure_group(group: list[Run], results: Path) -> bool:
    """A failed run is reported and does not cost the rest of a long benchmark."""
    with tempfile.TemporaryDirectory(prefix="wick-bench-cache-") as cache_dir:
        for run in group:
            title = f"{run.workload}, {run.rate_hz} Hz, {run.profiler}"
            try:
                build = version(run.profiler)
                figures = measure(run, Path(cache_dir))
            except (RuntimeError, OSError, subprocess.SubprocessError) as error:
                log(f"{title}: FAILED: {error}")
                return False
            log(f"{title}: " + " ".join(f"{name}={value:.4g}" for name, value in figures.items()))
            result = Result(run.workload, run.rate_hz, run.profiler, build, host(), figures)
            with results.open("a") as lines:
                print(json.dumps(asdict(result)), file=lines)
    return True


def main() -> int:
    options = parse_options()
    failures = 0
    if not options.print:
        groups = list(plan(options))
        runs = [run for group in groups for run in group]
        minutes = sum(run.expected_s() for run in runs) / 60
        log(f"{len(runs)} runs, about {minutes:.1f} minutes; results go to {options.results}")
        if options.dry_run:
            return 0
        if os.geteuid() != 0:
            sys.exit("whole-host profilers need root")
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-up runs
        if any(run.profiler in PEERS for run in runs):
            mount_tracefs_privately()
        options.results.touch()
        with run_time_counted():
            failures = sum(not measure_group(group, options.results) for group in groups)
    lines = options.results.read_text().splitlines()
    print_tables([Result(**json.loads(line)) for line in lines if line.strip()])
    if failures:
        log(f"{failures} runs failed and are missing from the tables")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
