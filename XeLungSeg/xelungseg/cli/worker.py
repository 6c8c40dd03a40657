"""The process that does Slicer's work. It speaks one JSON object a line.

It first says {"hello": its process id}. A request is {"job", "folder", "arguments"}, with volumes
handed over in the folder. The answer is {"result"}, with volumes in that folder, or {"error"},
perhaps with {"choices"}. The process ends as soon as its input closes, even during a job, so it
cannot outlive Slicer.
"""

from __future__ import annotations

import json
import os
import queue
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from xelungseg.errors import ChoiceError, XeLungSegError, first_line


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Private copies of the pipes: nothing that a library prints or reads can touch the protocol.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    waiting: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_listen, args=(requests, waiting), daemon=True).start()
    print(json.dumps({"hello": os.getpid()}), file=answers, flush=True)

    from xelungseg.cli import jobs

    with suppress(XeLungSegError, ImportError):  # The first job that needs it will say why.
        jobs.segmenter("bundled", "cpu")
    while True:
        print(json.dumps(answer(json.loads(waiting.get()))), file=answers, flush=True)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    from xelungseg.cli import jobs
    from xelungseg.imaging import handover
    from xelungseg.imaging.volume import Volume

    folder = Path(request["folder"])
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


def _listen(requests: IO[bytes], waiting: queue.Queue[bytes]) -> None:
    for line in requests:
        waiting.put(line)
    os._exit(0)


if __name__ == "__main__":
    main()
