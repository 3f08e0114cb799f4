"""A guest's root disk: the host's own release of Debian, so that the host's builds run on it."""

import shutil
from pathlib import Path

from vmtests.apt import Archive
from vmtests.host import cached, run
from vmtests.sysroot import library_packages

# What the tests run. A test that needs anything else skips itself in a guest.
PROGRAMS = """
    base-files base-passwd bash busybox-static coreutils dash gcc grep libc-bin mount openssl
    perl-base python3-minimal sed util-linux xz-utils
"""
# Go's workloads are built on the host.
RUNTIMES = "default-jdk-headless libpython3-dev nodejs python3"


def make_disk(tree: Path, image: Path) -> None:
    """An ext4 file system that holds `tree`. The file is sparse."""
    image.unlink(missing_ok=True)
    run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree, image, "4G")


def link_java(tree: Path) -> None:
    """What the packages' scripts would do through update-alternatives."""
    for tool in (tree / "usr/lib/jvm/default-java/bin").glob("*"):
        (tree / "usr/bin" / tool.name).symlink_to("/" / tool.relative_to(tree))


def fetch_userland(arch: str, with_runtimes: bool) -> Path:
    """A directory of `root.img` and a static `busybox`."""
    archive = Archive(arch)
    runtimes = RUNTIMES.split() if with_runtimes else []
    packages = archive.resolve(PROGRAMS.split() + runtimes + library_packages())

    def build(out: Path) -> None:
        tree = out / "tree"
        archive.unpack(packages, tree)
        for name in ("passwd", "group"):
            shutil.copy(tree / f"usr/share/base-passwd/{name}.master", tree / "etc" / name)
        link_java(tree)
        shutil.copy(next(tree.glob("**/bin/busybox")), out)
        make_disk(tree, out / "root.img")
        shutil.rmtree(tree)

    name = f"userland-{arch}-runtimes" if with_runtimes else f"userland-{arch}"
    return cached(name, [*packages, Path(__file__)], build)
