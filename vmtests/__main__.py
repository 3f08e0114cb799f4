"""Build wick and its end-to-end tests, and run them in the guests of vmtests/matrix.ini."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vmtests.apt import debian_mirror
from vmtests.guest import Outcome, Settings, is_native, run_cell
from vmtests.host import REPOSITORY, SetupError, run
from vmtests.kernels import fetch_kernel
from vmtests.matrix import Cell, select_cells
from vmtests.userland import fetch_userland, make_disk

LOGS = REPOSITORY / "build/vmtests"
PAYLOAD = ("wick", "e2e.test", "workloads")
DEFAULT_TESTS = (
    "^Test(Native|Aarch64|Startup|Guest|Event|Probe|Alloc|Runtime"
    "|WaitsOfEvery|WaitsThatBegan|TracesUnder)"
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="vmtests", description=__doc__)
    add = parser.add_argument
    add("cells", nargs="*", help="cells to run (default: all but those on request)")
    add("--tests", default=DEFAULT_TESTS, help="as for go test -run")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="guests to run at once")
    add("--deadline", type=float, default=1800, help="seconds that one guest may run")
    add("--kvm", action="store_true", help="use KVM for guests of the host's architecture")
    add("--fetch-only", action="store_true", help="fill the cache and stop")
    add("--if-debian", action="store_true", help="skip on a host without Debian's archive")
    return parser.parse_args()


def fetch(cell: Cell, settings: Settings) -> None:
    fetch_kernel(cell)
    fetch_userland(cell.arch, settings.with_runtimes)


def make(jobs: int, *arguments: str) -> None:
    command = ["make", "-s", f"-j{jobs}", *arguments]
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    if subprocess.run(command, cwd=REPOSITORY, env=environment, check=False).returncode != 0:
        raise SetupError(f"{' '.join(command)} failed")


def build_payload(arch: str, work: Path, jobs: int) -> Path:
    """A disk with the programs under test, and the files that the tests read."""
    build = Path("build") if is_native(arch) else Path("build", arch)
    make(jobs, f"ARCH={arch}", "all", "e2e-tests", "workloads")
    tree, image = work / arch, work / f"{arch}.img"
    shutil.copytree(REPOSITORY / "tests", tree / "tests")
    (tree / "build").mkdir()
    run("cp", "-a", *(REPOSITORY / build / name for name in PAYLOAD), tree / "build")
    make_disk(tree, image)
    return image


def name_on_host(log: Path) -> bool:
    """Whether the host can name the profile that a guest left on its console."""
    if os.geteuid() != 0:
        print(f"{log.stem:15} SKIPPED naming its profile: the host's tests need root")
        return True
    build = REPOSITORY / "build"
    test = [str(build / "e2e.test"), "-test.run", "^TestSymbolsOfAGuest$"]
    environment = {**os.environ, "WICK_BUILD": str(build), "WICK_GUEST_CONSOLE": str(log)}
    print(f"{log.stem:15} naming its profile on the host: ", end="", flush=True)
    return subprocess.run(test, env=environment, check=False).returncode == 0


def summary(outcome: Outcome) -> str:
    exact, total = outcome.exact_stacks
    share = f", {exact / total:.2%} of {total} stacks exact" if total else ""
    passed, skipped = len(outcome.tests("PASS")), len(outcome.tests("SKIP"))
    verdict = f"FAILED: {outcome.failure}" if outcome.failure else "ok"
    return (
        f"{outcome.cell.name:15} {outcome.kernel:26} {outcome.seconds:4.0f} s  "
        f"{passed} passed, {skipped} skipped{share}  {verdict}"
    )


def run_matrix(arguments: argparse.Namespace, work: Path) -> bool:
    cells = select_cells(arguments.cells)
    with_runtimes = "Runtime" in arguments.tests
    settings = Settings(arguments.tests, arguments.kvm, arguments.deadline, with_runtimes)
    pool = ThreadPoolExecutor(arguments.jobs)
    try:
        fetched = pool.map(lambda cell: fetch(cell, settings), cells)
        arches = set() if arguments.fetch_only else {cell.arch for cell in cells}
        payloads = {arch: build_payload(arch, work, arguments.jobs) for arch in sorted(arches)}
        list(fetched)
        if arguments.fetch_only:
            return True

        def run_and_report(cell: Cell) -> Outcome:
            log = LOGS / f"{cell.name}.log"
            outcome = run_cell(cell, payloads[cell.arch], log, settings)
            if outcome.failure:
                print(f"{outcome.evidence}\nThe whole console is in {log}", file=sys.stderr)
            print(summary(outcome), flush=True)
            return outcome

        LOGS.mkdir(parents=True, exist_ok=True)
        outcomes = list(pool.map(run_and_report, cells))
        recorded = [it.cell for it in outcomes if "TestGuestRecordsForTheHost" in it.tests("PASS")]
        if recorded:
            make(arguments.jobs, "all", "e2e-tests")
        named = [name_on_host(LOGS / f"{cell.name}.log") for cell in recorded]
        return all(named) and not any(outcome.failure for outcome in outcomes)
    finally:
        pool.shutdown(cancel_futures=True)


def main() -> int:
    arguments = parse_arguments()
    try:
        if arguments.if_debian and not debian_mirror():
            print("vmtests: SKIPPED: the kernels are Debian's; set WICK_DEBIAN_MIRROR")
            return 0
        with tempfile.TemporaryDirectory(prefix="wick-vmtests") as work:
            return 0 if run_matrix(arguments, Path(work)) else 1
    except SetupError as error:
        print(f"vmtests: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
