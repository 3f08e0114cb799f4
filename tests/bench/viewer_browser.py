"""Headless Chromium, driven over its DevTools pipe."""

import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
    "--window-size=1600,1000",
]


class Browser:
    def __init__(self, commands: IO[bytes], replies: IO[bytes]) -> None:
        self._commands = commands
        self._replies = replies
        self._unread = b""
        self._session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)

    def call(self, method: str, **params: object) -> dict[str, Any]:
        message = {"id": 1, "method": method, "params": params, **self._session}
        self._commands.write(json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self._unread:
                if not (more := self._replies.read(1 << 16)):
                    raise RuntimeError("Chromium has ended")
                self._unread += more
            text, _, self._unread = self._unread.partition(b"\0")
            reply = json.loads(text)
            if "id" in reply:
                if "error" in reply or "exceptionDetails" in reply["result"]:
                    raise RuntimeError(f"{method}: {reply}")
                return dict(reply["result"])

    def evaluate(self, script: str) -> list[float]:
        """Run the body of an async function that returns numbers."""
        expression = f"(async () => {{ {script} }})()"
        reply = self.call(
            "Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True
        )
        return list(reply["result"]["value"])


@contextmanager
def browser() -> Iterator[Browser]:
    flags = FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else [])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # It reads commands from descriptor 3, and replies on 4.
        script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        with subprocess.Popen(
            ["sh", "-c", script, "sh", *flags, f"--user-data-dir={home}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            process_group=0,
        ) as child:
            assert child.stdin is not None
            assert child.stdout is not None
            try:
                yield Browser(child.stdin, child.stdout)
            finally:
                os.killpg(child.pid, signal.SIGKILL)
