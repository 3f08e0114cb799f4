"""Known call chains: chains.py MODE MS [NUMBER], for Python 3.8 and later.

The tests find lines by the comments on them. They judge every sample of a thread for as long as it
has the name of the mode, or another that the mode gives it.
"""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Coroutine, Generator, Iterator
    from typing import Any

MODE, MS = sys.argv[1], int(sys.argv[2])
NUMBER = int(sys.argv[3]) if len(sys.argv) > 3 else 0
LIBRARY = os.path.join(os.path.dirname(__file__), "library.so")


def open_name() -> int:
    return os.open("/proc/thread-self/comm", os.O_WRONLY)


def spin(ms: float = MS, name: str = MODE) -> int:
    comm, total = open_name(), 0
    end = time.thread_time() + ms / 1000
    os.write(comm, name.encode())  # spins
    while time.thread_time() < end:  # spins
        for n in range(2000):  # spins
            total += n * n % 7  # spins
    os.write(comm, b"aside")  # spins
    os.close(comm)
    return total


def descend(levels: int) -> int:
    if levels:
        return descend(levels - 1) + 1  # descends
    return spin(name=f"depth {NUMBER}")  # at the bottom


def deep() -> None:
    descend(NUMBER)  # starts the descent


def library() -> Any:
    """Its functions run without the GIL."""
    import ctypes

    return ctypes.CDLL(LIBRARY)


def through_c() -> None:
    import ctypes

    def recurse() -> Any:
        if next(levels):
            return call(recurse)  # calls the extension
        return spin()  # has recursed

    make = ctypes.PyDLL(LIBRARY).make_extension
    make.restype = ctypes.py_object
    call, levels = make(), iter(range(NUMBER, -1, -1))
    recurse()  # starts to recurse


def through_ffi() -> None:
    import ctypes

    def bounce(levels: int) -> Any:
        if levels:
            return call_back(callback, levels - 1)  # calls C
        return spin()  # has bounced

    call_back = library().call_back
    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(bounce)
    bounce(NUMBER)  # starts to bounce


def builtins() -> None:
    def nest(levels: int) -> int:
        if levels:
            return sum(map(nest, [levels - 1]))  # maps
        return spin()  # has nested

    nest(NUMBER)  # starts to nest


def step(n: int) -> int:  # is brief
    return n  # is brief


def brief_calls() -> None:
    """The evaluation loop is often starting or ending."""
    comm = open_name()
    end = time.thread_time() + MS / 1000
    os.write(comm, MODE.encode())  # steps
    while time.thread_time() < end:  # steps
        sum(map(step, range(5000)))  # steps
    os.write(comm, b"aside")  # steps


def run_threads(*targets: Callable[[], None]) -> None:
    import threading

    def work(target: Callable[[], None]) -> None:
        ready.wait()
        target()  # works

    ready = threading.Barrier(len(targets))
    workers = [threading.Thread(target=work, args=[target]) for target in targets]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def even() -> None:
    spin(MS / NUMBER, "even")  # in an even thread


def odd() -> None:
    spin(MS / NUMBER, "odd")  # in an odd thread


def threads() -> None:
    run_threads(*[even, odd] * (NUMBER // 2))


def without_gil() -> None:
    def holder() -> None:
        spin(name="holder")  # holds the GIL

    def releaser() -> None:
        comm = open_name()
        os.write(comm, b"releaser")
        spin_in_c(MS)  # releases the GIL
        os.write(comm, b"aside")

    spin_in_c = library().spin_in_c
    run_threads(holder, releaser)


def produce() -> Iterator[int]:
    for _ in range(10):
        yield spin(MS / 20, "generator")  # produces


def delegate() -> Iterator[int]:
    yield from produce()  # delegates


class Pause:
    def __await__(self) -> Generator[None, None, None]:
        yield


async def compute() -> None:
    for _ in range(10):
        await Pause()
        spin(MS / 20, "coroutine")  # computes


async def serve() -> None:
    await compute()  # awaits


def drive(coroutine: Coroutine[None, None, None]) -> None:
    try:
        while True:
            coroutine.send(None)  # sends
    except StopIteration:
        pass


def resumed() -> None:
    list(delegate())  # consumes
    drive(serve())  # drives


def forked() -> None:
    """Each child is left with one thread, which is not the interpreter's first."""

    def parent() -> None:
        for _ in range(NUMBER):
            if not os.fork():
                spin(MS / NUMBER)  # has forked
                os._exit(0)
            os.wait()

    run_threads(parent)


class Object:
    def __init__(self, ms: int) -> None:
        größe(ms)  # constructs


def größe(ms: int) -> None:
    計算(ms)  # is Latin-1


def 計算(ms: int) -> None:
    if ms:
        spin(ms)  # is wide


def names() -> None:
    for ms in [0] * 100 + [MS]:  # the interpreter specialises the call
        Object(ms)  # makes an object


def define(source: str, file: str) -> dict[str, Any]:
    scope = {"spin": spin}
    exec(compile(source, file, "exec"), scope)
    return scope


def generated() -> None:
    """Each function can take the addresses of the one before, and has another name and line."""
    for n in range(NUMBER):
        name = f"made_{n:03}"
        scope = define(f"def {name}(*a):" + "\n" * (1 + n % 3) + " spin(*a)", f"{name}.py")
        scope[name](MS / NUMBER, name)
        scope.clear()


def long_function() -> None:
    source = "def long(x):\n" + " x += 1\n" * NUMBER + " spin()"
    define(source, "long🐍.py")["long"](0)  # is long


def distinct() -> None:
    source = "".join(f"def level_{n}():\n level_{n + 1}()\n" for n in range(NUMBER))
    define(f"{source}level_{NUMBER} = spin", "levels.py")["level_0"]()  # is distinct


def in_greenlet() -> None:
    def green() -> None:
        spin()  # is green

    __import__("greenlet").greenlet(green).switch()


def subinterpreter() -> None:
    module = __import__("_xxsubinterpreters" if sys.version_info < (3, 13) else "_interpreters")
    with open(__file__, encoding="utf-8") as file:
        source = f"import sys; sys.argv = [__file__ := '', 'deep', '{MS}', '2']\n"
        source += f"exec(compile({file.read()!r}, 'chains.py', 'exec'))"
    module.run_string(module.create(), source)  # enters another interpreter


sys.setrecursionlimit(10000)
globals()[MODE]()  # runs the mode
