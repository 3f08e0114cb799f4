"""What each further kind of sample costs a workload that does nothing but trigger it.

A workload prints the nanoseconds that one of its operations took. To add a kind, add to `rows`.
"""

import argparse
import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from measure import MIB, Command, Usage, median_usage, print_table, run, wick_path


@dataclass(frozen=True)
class Row:
    """`workload` runs alone, and then as the command of `wick record` with `options`."""

    name: str
    operation: str
    options: Sequence[str]
    workload: Command


def switches(programs: Path) -> Command:
    return [programs / "switches", "200000"]


def rows(programs: Path) -> list[Row]:
    calls = programs / "calls"
    getppid: Command = [calls, "syscall", "100000"]
    return [
        Row("tracepoint", "hit", ["--probe", "syscalls:sys_enter_getppid"], getppid),
        Row("tracepoint", "other system call", ["--probe", "syscalls:sys_enter_mount"], getppid),
        Row(
            "uprobe",
            "hit",
            ["--probe", f"uprobe:{calls}:function"],
            [calls, "function", "100000"],
        ),
        Row(
            "alloc, never backing off",
            "malloc or free",
            ["--alloc", "--alloc-rate", "0"],
            [calls, "allocator", "200000"],
        ),
        Row("alloc, backing off", "malloc or free", ["--alloc"], [calls, "allocator", "300000000"]),
        Row("off-cpu", "context switch", ["--off-cpu"], switches(programs)),
        Row("traces", "span with 1,000 loops", ["--traces"], [programs / "spans", "1000000"]),
    ]


def time_operation(command: Command, scratch: Path) -> tuple[float, Usage]:
    usage = run(command, stdout=scratch / "printed")
    return float((scratch / "printed").read_text()), usage


def measure_row(row: Row, rounds: int, scratch: Path) -> list[str]:
    record: Command = [wick_path(), "record", "-o", scratch / "profile", *row.options, "--"]
    alone, probed, idle = [], [], []
    for _ in range(rounds):
        alone.append(time_operation(row.workload, scratch)[0])
        probed.append(time_operation([*record, *row.workload], scratch))
        idle.append(run([*record, "true"]))
    alone_ns = statistics.median(alone)
    probed_ns = statistics.median(ns for ns, _ in probed)
    start = median_usage(idle)
    return [
        row.name,
        row.operation,
        f"{alone_ns:.0f}",
        f"{probed_ns:.0f}",
        f"{probed_ns - alone_ns:.0f}",
        f"{start.wall_s:.2f}",
        f"{median_usage([usage for _, usage in probed]).peak_bytes / MIB:.0f}",
    ]


def time_under_offcputime(program: str, workload: Command) -> float:
    """The workload waits until offcputime, which is told to trace only it, has been attached."""
    gated: Command = ["sh", "-c", 'read _; exec "$@"', "-", *workload]
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(gated, stdin=pipe, stdout=pipe) as target,
        subprocess.Popen(
            [program, "-p", str(target.pid)], stdout=pipe, stderr=subprocess.DEVNULL
        ) as peer,
    ):
        while peer.poll() is None and not holds_bpf_link(peer.pid):
            time.sleep(0.05)
        printed, _ = target.communicate(b"\n")
        peer.send_signal(signal.SIGINT)
        if b"switches" not in peer.communicate()[0]:
            raise RuntimeError("offcputime saw nothing of the workload")
    return float(printed)


def holds_bpf_link(pid: int) -> bool:
    # realpath() does not mind a descriptor that has just been closed.
    targets = map(os.path.realpath, Path(f"/proc/{pid}/fd").iterdir())
    return any(target.endswith("bpf_link") for target in targets)


def compare_with_offcputime(workload: Command, rounds: int, scratch: Path) -> None:
    program = shutil.which("offcputime", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        print("offcputime: SKIPPED: install libbpf-tools")
        return
    record: Command = [wick_path(), "record", "-o", scratch / "profile", "--off-cpu", "--"]
    times = [
        (
            time_operation(workload, scratch)[0],
            time_operation([*record, *workload], scratch)[0],
            time_under_offcputime(program, workload),
        )
        for _ in range(rounds)
    ]
    alone, ours, theirs = map(statistics.median, zip(*times, strict=True))
    ratio = (ours - alone) / (theirs - alone)
    print_table(
        ["Context switch alone, ns", "wick adds", "offcputime adds", "Ratio", "Target"],
        [
            [
                f"{alone:.0f}",
                f"{ours - alone:.0f}",
                f"{theirs - alone:.0f}",
                f"{ratio:.2f}",
                "0.50, met" if ratio <= 0.5 else "0.50, MISSED",
            ]
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("names", nargs="*", help="only the kinds whose names start with these")
    options = parser.parse_args()
    wanted = tuple(options.names or [""])
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Kind", "Operation", "Alone, ns", "With wick", "Added", "Start, end, s", "Peak MiB"],
            [
                measure_row(row, options.rounds, Path(scratch))
                for row in rows(wick_path().parent / "bench")
                if row.name.startswith(wanted)
            ],
        )
        if "off-cpu".startswith(wanted):
            workload = switches(wick_path().parent / "bench")
            compare_with_offcputime(workload, options.rounds, Path(scratch))


if __name__ == "__main__":
    main()
