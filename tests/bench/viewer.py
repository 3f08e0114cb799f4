"""The viewer on a day's store of a busy 16-CPU host, in Chromium. See docs/viewer.md."""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import print_table, run, wick_path
from report import check_room_for_pprof, output_of, record_store, windows_of
from viewer_browser import Browser, browser

DAY_WINDOWS, HOUR_WINDOWS = 5760, 240
RECORDED_WINDOWS = 480  # of half the size, so that an hour repeats no sample
GRAPH_NODES = 200_000
OVERVIEW_MS, FLAME_RATIO, ZOOM_MS = 1000, 5, 100
PARTS = ["cold", "warm", "flame", "zoom"]

# The frame is on its way to the screen once a task that was queued during it runs.
HELPERS = """
const painted = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
const waitFor = async holds => {
    while (typeof page === 'undefined' || !holds())
        await new Promise(done => setTimeout(done, 2));
    await painted();
    return performance.now();
};
"""
# Real clicks on random boxes, with a return to the root after every second one.
ZOOMS = """
await waitFor(() => page.graph);
const { flame } = page, times = [];
for (let i = 0, seed = 1; i < 60; i++) {
    const cells = flame.rows.flatMap((row, depth) => row.map(cell => ({ ...cell, depth })))
        .filter(cell => cell.box && cell.depth > flame.focus.depth && cell.width >= 4);
    const cell = cells[(seed = seed * 48271 % 2147483647) % cells.length];
    const edge = flame.canvas.getBoundingClientRect(), before = flame.focus;
    const began = performance.now();
    if (i % 3 === 2 || !cell)
        $('reset').click();
    else
        flame.canvas.dispatchEvent(new MouseEvent('click', {
            clientX: edge.left + cell.x + cell.width / 2,
            clientY: edge.top + (cell.depth + 0.5) * ROW_HEIGHT - flame.scroller.scrollTop,
        }));
    await painted();
    if (flame.focus !== before)
        times.push(performance.now() - began);
}
return [page.graph.count, ...times];
"""


def make_store(store: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="wick-bench-") as recorded:
        record_store(Path(recorded), RECORDED_WINDOWS)
        store.mkdir(parents=True, exist_ok=True)
        program = wick_path().parent / "bench" / "busy_host"
        subprocess.run([program, store, str(DAY_WINDOWS), *windows_of(Path(recorded))], check=True)


@contextmanager
def serving(path: Path, cache: Path) -> Iterator[str]:
    command: list[str | Path] = [wick_path(), "serve", "--listen", "0", "--cache-dir", cache, path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        assert server.stdout is not None
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def visit(chromium: Browser, url: str, script: str) -> list[float]:
    chromium.call("Page.navigate", url="about:blank")
    chromium.call("Page.navigate", url=url)
    return chromium.evaluate(HELPERS + script)


def row(job: str, result: str, target: str = "", is_met: bool = True) -> list[str]:
    return [job, result, target, "" if not target else "met" if is_met else "MISSED"]


def bench_overview(chromium: Browser, url: str, state: str) -> list[str]:
    """From the start of navigation to the painted chart."""
    script = """
    const ms = await waitFor(() => page.store?.timeline.data);
    const { files, unread_files } = page.store.timeline.data;
    return [ms, files - unread_files, files];
    """
    ms, read, files = visit(chromium, url, script)
    result = f"{ms:.0f} ms, from {read} of {files} windows"
    return row(f"Overview, {state}", result, f"{OVERVIEW_MS} ms", ms <= OVERVIEW_MS)


def complete_summaries(chromium: Browser, url: str) -> float:
    return visit(
        chromium, url, "return [await waitFor(() => page.store?.timeline.data?.unread_files === 0)]"
    )[0]


def bench_flame(chromium: Browser, url: str, store: Path, has_peer: bool) -> list[list[str]]:
    files = windows_of(store)[:HOUR_WINDOWS]
    summary = json.loads(output_of(wick_path(), "report", "--format", "json", *files))
    since, until = (summary["range"][end] // 10**9 for end in ("start_ns", "end_ns"))
    script = "return [await waitFor(() => page.graph), page.graph.main.total[0], page.graph.count]"
    ms, total, nodes = visit(chromium, f"{url}&since={since}&until={until}", script)
    if total != summary["total"]:
        sys.exit("the page and wick report disagree on the total")
    job = f"An hour's flame graph: {summary['stacks']} samples, {nodes} nodes"
    rows = [row(job, f"{ms:.0f} ms")]
    if has_peer:
        check_room_for_pprof(summary["stacks"])
        with tempfile.NamedTemporaryFile() as merged:
            theirs = run(
                ["go", "tool", "pprof", "-symbolize=none", "-proto", *files], stdout=merged.name
            )
            if (
                json.loads(output_of(wick_path(), "report", "-f", "json", merged.name))["total"]
                != total
            ):
                sys.exit("wick and pprof disagree on the total")
        ratio = theirs.wall_s * 1000 / ms
        result = f"{theirs.wall_s:.1f} s ({theirs.cpu_s:.1f} s of CPU), {ratio:.1f} times as long"
        rows.append(
            row("go tool pprof -proto", result, f"{FLAME_RATIO} times", ratio >= FLAME_RATIO)
        )
    return rows


def write_bushy_graph(path: Path) -> None:
    """Each new stack leaves an earlier one at a random frame. A few functions are common."""
    chance = random.Random(1)
    stacks = [["main"]]
    nodes = 1
    with path.open("w") as out:
        while nodes < GRAPH_NODES:
            earlier = chance.choice(stacks)
            added = [f"module::function_{int(20000 ** chance.random())}" for _ in range(4)]
            stacks.append(
                earlier[: chance.randint(len(earlier) // 2 + 1, len(earlier) + 1)] + added
            )
            nodes += len(added)
            print(";".join(stacks[-1]), chance.randint(1, 20), file=out)


def bench_zoom(chromium: Browser, scratch: Path) -> list[list[str]]:
    """From the click to the painted frame."""
    write_bushy_graph(scratch / "bushy.folded")
    output_of(wick_path(), "report", "-o", scratch / "bushy.html", scratch / "bushy.folded")
    rows = []
    for title, fragment in (("Zoom", ""), ("Zoom, inverted", "#inverted=1")):
        nodes, *times = visit(chromium, (scratch / "bushy.html").as_uri() + fragment, ZOOMS)
        result = (
            f"median {statistics.median(times):.0f} ms, worst of {len(times)} {max(times):.0f} ms"
        )
        rows.append(row(f"{title}: {nodes} nodes", result, f"{ZOOM_MS} ms", max(times) <= ZOOM_MS))
    return rows


def bench(store: Path, cache: Path, scratch: Path, parts: list[str], has_peer: bool) -> None:
    rows = []
    with browser() as chromium:
        if "cold" in parts:
            with serving(store, scratch / "empty") as url:
                rows.append(bench_overview(chromium, url, "no summaries yet"))
        with serving(store, cache) as url:
            if "warm" in parts:
                waited_ms = complete_summaries(chromium, url)
                rows.append(row("Until every window is summarized", f"{waited_ms / 1000:.1f} s"))
                rows.append(bench_overview(chromium, url, "with summaries"))
            if "flame" in parts:
                rows += bench_flame(chromium, url, store, has_peer)
        if "zoom" in parts:
            rows += bench_zoom(chromium, scratch)
    print_table(["Job", "Result", "Target", ""], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", type=Path, help="a day's store; made if it is empty")
    parser.add_argument("--cache", type=Path, help="keep the summaries here")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--no-pprof", action="store_true", help="it takes minutes, and 8 GiB")
    options = parser.parse_args()
    if not shutil.which("chromium"):
        print("skipping the viewer: chromium is not installed\n")
        return
    has_peer = not options.no_pprof and bool(shutil.which("go"))
    if not has_peer:
        print("skipping pprof\n")
    with tempfile.TemporaryDirectory(prefix="wick-bench-") as directory:
        scratch = Path(directory)
        store = options.store or scratch / "store"
        if not windows_of(store):
            make_store(store)
        bench(store, options.cache or scratch / "cache", scratch, options.only, has_peer)


if __name__ == "__main__":
    main()
