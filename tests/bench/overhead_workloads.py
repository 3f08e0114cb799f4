"""What the host runs while it is profiled, and how much CPU time the kernel accounts to that."""

import bisect
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from measure import Command, Descendants, wick_path
from overhead_meter import process_cpu_s

PROGRAMS = wick_path().parent / "bench"
CPUS = len(os.sched_getaffinity(0))

C_SOURCE = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n" + "".join(
    f"""int count{n}(char **lines, int size) {{
        int total = 0;
        for (int i = 0; i < size; i++)
            for (char *at = lines[i]; (at = strchr(at, {n + 40})); at++)
                total += at[1] % {n + 3} ? atoi(at) : printf("%d %s", i, at);
        return total;
    }}
    """
    for n in range(16)
)
CXX_SOURCE = """#include <algorithm>
#include <map>
#include <string>
#include <vector>
std::vector<std::pair<std::string, int>> tally(const std::vector<std::string> &words) {
    std::map<std::string, int> counts;
    for (const auto &word : words) counts[word]++;
    std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
    std::sort(sorted.begin(), sorted.end(), [](auto &a, auto &b) { return a.second > b.second; });
    return sorted;
}
"""
RUST_SOURCE = """use std::collections::BTreeMap;
pub fn tally(text: &str) -> Vec<(String, usize)> {
    let mut counts = BTreeMap::new();
    for word in text.split_whitespace() { *counts.entry(word.to_lowercase()).or_insert(0) += 1; }
    let mut sorted: Vec<(String, usize)> = counts.into_iter().collect();
    sorted.sort_by(|a, b| b.1.cmp(&a.1));
    sorted
}
"""
PYTHON_SOURCE = """import ast, difflib, inspect, pydoc
source = inspect.getsource(difflib)
def work(depth):
    if depth:
        return work(depth - 1)
    pydoc.render_doc(difflib)
    list(difflib.ndiff(source.splitlines()[:300], source.upper().splitlines()[:300:3]))
    ast.unparse(ast.parse(source))
while True:
    work(20)
"""
PAGE = """<!doctype html><table id="table"></table><script>
function redraw() {
    const rows = Array.from({length: 300}, () => Math.random()).sort();
    table.innerHTML = rows.map(n => `<tr><td>${n}<td>${JSON.stringify({n})}`).join("");
    requestAnimationFrame(redraw);
}
redraw();
</script>
"""


def written(path: Path, text: str) -> Path:
    path.write_text(text)
    return path


def build_commands(scratch: Path) -> list[Command]:
    source = written(scratch / "count.c", C_SOURCE)
    return [["gcc", "-O2", "-c", source, "-o", scratch / f"{n}.o"] for n in range(CPUS)]


def large_commands(scratch: Path) -> list[Command]:
    cxx = written(scratch / "tally.cc", CXX_SOURCE)
    rust = written(scratch / "tally.rs", RUST_SOURCE)
    # The compiler itself, not rustup's proxy.
    sysroot = Path(subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip())
    return [
        ["clang", "-O2", "-c", cxx, "-o", scratch / "cxx.o"],
        [sysroot / "bin/rustc", "-O", "--crate-type=lib", "--emit=obj", "--out-dir", scratch, rust],
    ]


def chromium_commands(scratch: Path) -> list[Command]:
    flags = [
        "--headless",
        "--no-sandbox",  # it will not start as root otherwise
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={scratch / 'chromium'}",
    ]
    no_buses = [f"DBUS_{bus}_BUS_ADDRESS=disabled:" for bus in ("SYSTEM", "SESSION")]
    return [["env", *no_buses, "chromium", *flags, written(scratch / "page.html", PAGE).as_uri()]]


def java_commands(scratch: Path) -> list[Command]:
    return [["java", Path(__file__).parent / "programs/Compile.java", scratch, str(CPUS)]]


def node_commands(_: Path) -> list[Command]:
    script = Path(__file__).parents[1] / "workloads/node/parse.js"
    return [["node", "--expose-internals", script]] * CPUS


@dataclass(frozen=True)
class Workload:
    commands: Callable[[Path], Sequence[Command]]  # run side by side
    repeated: bool = False  # each is a short job, run in a loop
    needs: tuple[str, ...] = ()
    jobs_have_children: bool = False
    announces_start: bool = False
    warm_up_s: float = 0.2


def on_each_cpu(program: str, *arguments: str) -> Callable[[Path], Sequence[Command]]:
    return lambda _: [[PROGRAMS / program, *arguments]] * CPUS


WORKLOADS = {
    "idle": Workload(lambda _: []),
    "native": Workload(on_each_cpu("deep", "spin")),
    "go": Workload(lambda _: [[PROGRAMS / "service"]]),
    "build": Workload(build_commands, repeated=True, needs=("gcc",), jobs_have_children=True),
    "large": Workload(large_commands, repeated=True, needs=("clang", "rustc"), warm_up_s=1),
    "chromium": Workload(chromium_commands, needs=("chromium",), warm_up_s=4),
    "node": Workload(node_commands, needs=("node",), warm_up_s=5),
    "java": Workload(java_commands, needs=("java",), warm_up_s=2),
    "crowd": Workload(
        lambda _: [[PROGRAMS / "deep", "crowd", "2000"]], announces_start=True, warm_up_s=1
    ),
    "short": Workload(on_each_cpu("deep", "burst", "20"), repeated=True),
    "python": Workload(
        lambda scratch: [["/usr/bin/python3", written(scratch / "work.py", PYTHON_SOURCE)]] * CPUS,
        needs=("/usr/bin/python3",),
    ),
    "exec": Workload(on_each_cpu("mapper"), repeated=True),
}


def missing_programs(workload: Workload) -> list[str]:
    return [program for program in workload.needs if not shutil.which(program)]


@contextmanager
def ended_afterwards(child: subprocess.Popen[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    with child:
        try:
            yield child
        finally:
            child.terminate()
            try:
                child.wait(timeout=60)
            finally:
                child.kill()


@dataclass(frozen=True)
class Job:
    began_s: float
    ended_s: float
    cpu_s: float

    def share_within(self, begin_s: float, end_s: float) -> float:
        overlap_s = min(end_s, self.ended_s) - max(begin_s, self.began_s)
        return max(overlap_s, 0) / (self.ended_s - self.began_s)


class Activity:
    """A context in which a workload runs. Ask it about the past once the context has ended."""

    def __init__(self, workload: Workload, scratch: Path) -> None:
        self._workload = workload
        self._scratch = scratch
        self._running = ExitStack()
        self._roots: list[subprocess.Popen[bytes]] = []
        self._trees: list[Descendants] = []
        self._latest_cpu_s: dict[int, float] = {}
        self._timeline: list[tuple[float, float]] = []
        self._jobs: list[Job] = []
        self._job_pids: set[int] = set()

    def _start(self, command: Command, output: Path) -> subprocess.Popen[bytes]:
        if self._workload.repeated:
            command = [PROGRAMS / "repeat", *command]
        environment = {**os.environ, "HOME": str(self._scratch), "TMPDIR": str(self._scratch)}
        if self._workload.jobs_have_children:
            # They are too brief to poll for, so have the dynamic loader leave a file process.PID.
            prefix = str(self._scratch / "process")
            environment |= {"LD_DEBUG": "statistics", "LD_DEBUG_OUTPUT": prefix}
        with output.open("wb") as stdout, (self._scratch / "workload.log").open("ab") as stderr:
            return subprocess.Popen(command, stdout=stdout, stderr=stderr, env=environment)

    def __enter__(self) -> Self:
        with ExitStack() as running:
            for index, command in enumerate(self._workload.commands(self._scratch)):
                output = self._scratch / f"{index}.jobs"
                root = running.enter_context(ended_afterwards(self._start(command, output)))
                self._roots.append(root)
                if not self._workload.repeated:
                    self._trees.append(Descendants(root.pid))
                while self._workload.announces_start and not output.stat().st_size:
                    self._check_alive()
                    time.sleep(0.05)
            time.sleep(self._workload.warm_up_s)
            self.poll()
            self._running = running.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        for root in self._roots:
            root.terminate()
        self._running.close()
        self._job_pids = {int(path.suffix[1:]) for path in self._scratch.glob("process.*")}
        for output in self._scratch.glob("*.jobs") if self._workload.repeated else ():
            for line in output.read_text().splitlines():
                pid, *times = line.split()
                self._job_pids.add(int(pid))
                self._jobs.append(Job(*map(float, times)))

    def _check_alive(self) -> None:
        if any(root.poll() is not None for root in self._roots):
            log = (self._scratch / "workload.log").read_text(errors="replace")
            raise RuntimeError(f"the workload ended early: {log[-2000:]}")

    def poll(self) -> None:
        """Note the CPU time of the long-lived processes. Jobs report their own."""
        self._check_alive()
        pids = {root.pid for root in self._roots}.union(*(tree.poll() for tree in self._trees))
        for pid in pids:
            self._latest_cpu_s[pid] = max(self._latest_cpu_s.get(pid, 0), process_cpu_s(pid))
        self._timeline.append((time.time(), sum(self._latest_cpu_s.values())))

    def owns(self, pid: int) -> bool:
        return pid in self._latest_cpu_s or pid in self._job_pids

    def _long_lived_cpu_s(self, time_s: float) -> float:
        index = bisect.bisect(self._timeline, (time_s,), 1, len(self._timeline) - 1)
        (before_s, cpu_before_s), (after_s, cpu_after_s) = self._timeline[index - 1 : index + 1]
        share = (time_s - before_s) / (after_s - before_s)
        return cpu_before_s + share * (cpu_after_s - cpu_before_s)

    def cpu_s(self, begin_s: float, end_s: float) -> float:
        jobs_s = sum(job.cpu_s * job.share_within(begin_s, end_s) for job in self._jobs)
        return jobs_s + self._long_lived_cpu_s(end_s) - self._long_lived_cpu_s(begin_s)

    def jobs_per_s(self, begin_s: float, end_s: float) -> float:
        return sum(job.share_within(begin_s, end_s) for job in self._jobs) / (end_s - begin_s)
