"""Slicer's end of the worker process. `xelungseg.cli.worker` describes the protocol."""

from __future__ import annotations

import json
import logging
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import qt

from xelungseg.errors import ChoiceError, XeLungSegError, first_line
from xelungseg.imaging import handover
from xelungseg.imaging.volume import Volume

MODULE_FOLDER = Path(__file__).parents[1]
CRASHED = (
    "The background process stopped unexpectedly, most often for lack of memory. "
    "Nothing in the scene was changed. Try again; Slicer's log has the details."
)

Result = dict[str, Any]


@dataclass
class _Job:
    done: Callable[[Result], None]
    failed: Callable[[XeLungSegError], None]
    progress: Callable[[Result], None] | None


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise XeLungSegError(
            f"The temporary folder cannot be written ({first_line(error)}). Make room there."
        ) from error


class Worker:
    """Runs one job at a time in a process that stays warm, and starts anew after a crash."""

    def __init__(self) -> None:
        self.pid: int | None = None
        self._process: Any = None
        self._folder = Path()
        self._job: _Job | None = None
        self._unread = self._printed = b""

    @property
    def busy(self) -> bool:
        return self._job is not None

    def start(self) -> None:
        if self._process:
            return
        with _writing():
            self._folder = Path(tempfile.mkdtemp(prefix="xelungseg-"))
        process = self._process = qt.QProcess()
        process.setWorkingDirectory(str(MODULE_FOLDER))  # So that our copy of the package is found.
        for name, slot in self._slots().items():
            process.connect(name, slot)
        process.start(sys.executable, ["-m", "xelungseg.cli.worker", str(self._folder)])
        if not process.waitForStarted():
            reason = process.errorString()
            self.stop()
            raise XeLungSegError(f"Slicer's Python did not start ({reason}). Reinstall Slicer.")

    def run(
        self,
        job: str,
        done: Callable[[Result], None],
        failed: Callable[[XeLungSegError], None],
        progress: Callable[[Result], None] | None = None,
        /,
        **arguments: Any,
    ) -> None:
        """Start a job of `xelungseg.cli.jobs`. Unless it is stopped, it ends done or failed."""
        if self.busy:
            raise XeLungSegError("Another job is still running. Wait for it, or cancel it.")
        self.start()
        volumes = {name: value for name, value in arguments.items() if isinstance(value, Volume)}
        with _writing():
            self._folder.mkdir(0o700, exist_ok=True)  # The system may clear it while Slicer idles.
            handover.leave(self._folder, volumes)
        self._job = _Job(done, failed, progress)
        plain = {name: value for name, value in arguments.items() if name not in volumes}
        request = {"job": job, "arguments": plain, "progress": bool(progress)}
        self._process.write(qt.QByteArray(json.dumps(request) + "\n"))

    def stop(self) -> None:
        """End the process and drop its job."""
        process, self._process = self._process, None
        if process:
            for name, slot in self._slots().items():
                process.disconnect(name, slot)
            process.closeWriteChannel()
            if process.state() != qt.QProcess.NotRunning:
                if self.pid:  # Qt knows only the launcher, whose child would go on.
                    with suppress(OSError):
                        os.kill(self.pid, signal.SIGTERM)
                process.kill()
                process.waitForFinished()
            process.deleteLater()
            shutil.rmtree(self._folder, ignore_errors=True)
        self._job, self.pid, self._unread, self._printed = None, None, b"", b""

    def _slots(self) -> dict[str, Callable[..., None]]:
        return {
            "readyReadStandardOutput()": self._read,
            "readyReadStandardError()": self._keep_printed,
            "finished(int,QProcess::ExitStatus)": self._ended,
        }

    def _read(self) -> None:
        *lines, self._unread = (self._unread + self._process.readAllStandardOutput().data()).split(
            b"\n"
        )
        for message in (json.loads(line) for line in lines if line.startswith(b"{")):
            if "hello" in message:
                self.pid = message["hello"]
            else:  # Later, because a callback may open a dialog or stop this very process.
                qt.QTimer.singleShot(0, lambda job=self._job, m=message: self._answer(job, m))

    def _keep_printed(self) -> None:
        self._printed = (self._printed + self._process.readAllStandardError().data())[-8000:]

    def _log_printed(self) -> None:
        if self._printed:
            logging.info("XeLungSeg's worker printed: %s", self._printed.decode(errors="replace"))
        self._printed = b""

    def _answer(self, job: _Job | None, message: dict[str, Any]) -> None:
        if job is None or job is not self._job:
            return
        if "progress" in message and job.progress:
            job.progress(message["progress"])
            return
        self._job = None
        self._log_printed()
        if "result" in message:
            job.done(message["result"] | handover.take(self._folder))
        elif "choices" in message:
            job.failed(ChoiceError(message["error"], message["choices"]))
        else:
            job.failed(XeLungSegError(message["error"]))

    def _ended(self, code: int) -> None:
        logging.info("XeLungSeg's worker ended with code %s", code)
        qt.QTimer.singleShot(0, lambda process=self._process: self._recover(process))

    def _recover(self, process: Any) -> None:
        if process is self._process:
            job = self._job
            self._log_printed()
            self.stop()
            if job:
                job.failed(XeLungSegError(CRASHED))
