"""Booting one cell in QEMU, and reading the outcome from its console."""

import platform
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from vmtests.host import HERE, run
from vmtests.kernels import fetch_kernel
from vmtests.matrix import Cell
from vmtests.userland import fetch_userland

# For each architecture: its name in QEMU and uname, the machine, and the console.
MACHINES = {"amd64": ("x86_64", "q35", "ttyS0"), "arm64": ("aarch64", "virt", "ttyAMA0")}
KERNEL_ARGUMENTS = "quiet panic=-1 oops=panic mitigations=off cryptomgr.notests"
# Plain emulation takes interrupts only between blocks of code, so samples would see few PCs.
# Counting instructions also makes the guest's clock independent of the host's load. An x86 guest
# cannot start a second CPU that way, so the tests that ask for more get a boot of their own.
ONE_EXACT_CPU = ["-smp", "1", "-icount", "shift=2,sleep=off"]
SEVERAL_CPUS = ["-smp", "4"]
BOOT_MARK = "vmtest: boot"
ASKS_FOR_CPUS = re.compile(r"needs 4 CPUs\n--- SKIP: (\w+)")


@dataclass(frozen=True)
class Settings:
    tests: str
    kvm: bool
    deadline_seconds: float
    with_runtimes: bool = False


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    console: str
    seconds: float
    timed_out: bool

    def _report(self, name: str) -> str:
        """What the last boot said."""
        last_boot = self.console.rpartition(BOOT_MARK)[2]
        found = re.search(rf"^vmtest: {name} (\S+)", last_boot, re.MULTILINE)
        return found[1] if found else ""

    @property
    def status(self) -> str:
        return self._report("status")

    @property
    def kernel(self) -> str:
        return self._report("kernel")

    def tests(self, verdict: str) -> list[str]:
        verdicts = re.findall(r"^--- (\w+): (\S+)", self.console, re.MULTILINE)
        latest = {test: result for result, test in verdicts}
        return [test for test, result in latest.items() if result == verdict]

    @property
    def exact_stacks(self) -> tuple[int, int]:
        """How many of the stacks that tests compared with a known chain matched, of how many."""
        counts = re.findall(r"exact stacks: (\d+) of (\d+)", self.console)
        return sum(int(exact) for exact, _ in counts), sum(int(total) for _, total in counts)

    @property
    def failure(self) -> str:
        """Why the cell failed, or "". QEMU's own status is 0 even after a panic."""
        exact, total = self.exact_stacks
        if self.timed_out:
            return "passed its deadline"
        if not self.status:
            return "gave no result"
        if failed := self.tests("FAIL"):
            return " ".join(failed)
        if self.status != "0":
            return f"status {self.status}"
        if not self.tests("PASS"):
            return "ran no test"
        if exact < 0.995 * total:
            return "under 99.5% of stacks were exact"
        return ""

    @property
    def evidence(self) -> str:
        """The console, less the tests that passed or skipped."""
        parts = re.split(r"^(?==== (?:RUN|CONT) [^/\n]*$)", self.console, flags=re.MULTILINE)
        return "".join(
            p for p in parts if not re.search("^(--- PASS|--- SKIP|=== PAUSE)", p, re.MULTILINE)
        )


def is_native(arch: str) -> bool:
    return MACHINES[arch][0] == platform.machine()


def _make_initramfs(work: Path, kernel: Path, userland: Path, command: list[str]) -> Path:
    tree = work / "initramfs"
    shutil.copytree(kernel / "modules", tree / "modules")
    shutil.copytree(kernel, tree / "guest", ignore=shutil.ignore_patterns("image", "modules"))
    shutil.copy(userland / "busybox", tree)
    shutil.copy(HERE / "init.sh", tree / "init")
    (tree / "guest/command").write_text(shlex.join(command))
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    archive = work / "initramfs.cpio"
    run("cpio", "-o", "-H", "newc", "-R", "0:0", "-F", archive, cwd=tree, stdin=names.encode())
    return archive


def _test_command(cell: Cell, kernel: Path, tests: str, emulated: bool) -> list[str]:
    environment = ["WICK_GUEST=1", "WICK_BUILD=/wick/build", "WICK_MODULE=/guest/test.ko"]
    if emulated:
        environment += ["WICK_SLOWDOWN=4", *(f"WICK_EXPECT_{it}" for it in cell.expect.split())]
    if (kernel / "btf").exists():
        environment.append("WICK_BTF=/guest/btf")
    return ["env", *environment, "/wick/build/e2e.test", "-test.v", "-test.run", tests]


def _qemu_command(
    cell: Cell, userland: Path, payload: Path, tests: str, kvm: bool, work: Path
) -> list[str]:
    kernel = fetch_kernel(cell)
    initramfs = _make_initramfs(work, kernel, userland, _test_command(cell, kernel, tests, not kvm))
    qemu_arch, machine, console = MACHINES[cell.arch]
    command = [f"qemu-system-{qemu_arch}", "-M", machine, "-m", "2G", "-serial", "stdio"]
    command += ["-accel", "kvm", "-cpu", "host"] if kvm else ["-accel", "tcg", "-cpu", cell.cpu]
    command += ["-nodefaults", "-no-reboot", "-nic", "none", "-display", "none"]
    command += ["-kernel", str(kernel / "image"), "-initrd", str(initramfs)]
    command += ["-append", f"console={console} {KERNEL_ARGUMENTS}"]
    for disk in (userland / "root.img", payload):
        command += ["-drive", f"file={disk},format=raw,if=virtio,snapshot=on"]
    return command


def run_cell(cell: Cell, payload: Path, log: Path, settings: Settings) -> Outcome:
    """Run the tests that are on the disk `payload`, writing the console to `log`."""
    kvm = settings.kvm and is_native(cell.arch)
    userland = fetch_userland(cell.arch, settings.with_runtimes)
    began = time.monotonic()

    def boot(tests: str, cpus: list[str]) -> Outcome:
        timed_out = False
        with tempfile.TemporaryDirectory() as work, log.open("a") as output:
            command = _qemu_command(cell, userland, payload, tests, kvm, Path(work)) + cpus
            print(BOOT_MARK, shlex.join(command), file=output, flush=True)
            try:
                subprocess.run(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    timeout=began + settings.deadline_seconds - time.monotonic(),
                    check=False,
                )
            except subprocess.TimeoutExpired:
                timed_out = True
        return Outcome(cell, log.read_text(errors="replace"), time.monotonic() - began, timed_out)

    log.unlink(missing_ok=True)
    outcome = boot(settings.tests, SEVERAL_CPUS if kvm else ONE_EXACT_CPU)
    postponed = ASKS_FOR_CPUS.findall(outcome.console)
    if postponed and (outcome.status == "0" or (outcome.status == "1" and outcome.tests("FAIL"))):
        return boot(f"^({'|'.join(postponed)})$", SEVERAL_CPUS)
    return outcome
