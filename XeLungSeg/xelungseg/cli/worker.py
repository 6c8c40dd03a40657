"""The process that does Slicer's work. It speaks one JSON object a line.

Its argument is a folder, through which volumes are handed over in both directions. It first says
{"hello": its process id}. A request is {"job", "arguments"}, and the answer is {"result"} or
{"error"}, perhaps with {"choices"}. A request with {"progress": true} may get {"progress"} lines
before its answer. As soon as its input closes, even during a job, it deletes the folder and ends,
so neither it nor a scan outlives Slicer.
"""

from __future__ import annotations

import json
import os
import queue
import shutil
import sys
import threading
import traceback
from pathlib import Path
from typing import IO, Any

from xelungseg.cli import startup
from xelungseg.errors import ChoiceError, XeLungSegError, first_line


def main(folder: Path) -> None:
    # Private copies of the pipes: nothing that a library prints or reads can touch the protocol.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=(requests, waiting, folder), daemon=True).start()

    def say(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=answers, flush=True)

    say({"hello": os.getpid()})
    jobs = startup.load("xelungseg.cli.jobs")
    while True:
        if waiting.empty():
            jobs.warm_up()
        request = json.loads(waiting.get())
        if request.get("progress"):
            request["arguments"]["tell"] = lambda progress: say({"progress": progress})
        say(answer(request, folder))


def answer(request: dict[str, Any], folder: Path) -> dict[str, Any]:
    from xelungseg.cli import jobs
    from xelungseg.imaging import handover
    from xelungseg.imaging.volume import Volume

    try:
        result = jobs.JOBS[request["job"]](**handover.take(folder), **request["arguments"])
        volumes = {name: value for name, value in result.items() if isinstance(value, Volume)}
        handover.leave(folder, volumes)
        return {"result": {name: value for name, value in result.items() if name not in volumes}}
    except ChoiceError as error:
        return {"error": error.problem, "choices": error.choices}
    except XeLungSegError as error:
        return {"error": str(error)}
    except MemoryError:
        return {"error": "There was not enough memory. Close other programs, then try again."}
    except Exception as error:
        traceback.print_exc(file=sys.stderr)
        return {"error": f"The work failed ({first_line(error)}). Slicer's log has the details."}


def _listen(requests: IO[bytes], waiting: queue.Queue[bytes], folder: Path) -> None:
    for line in requests:
        waiting.put(line)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
