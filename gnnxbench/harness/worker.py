"""The program of a worker process: do the jobs on standard input, and answer on standard output."""

import ctypes
import os
import pickle
import signal
import sys
from contextlib import suppress
from typing import Any

from gnnxbench.harness.jobs import Setback, attempt

_PR_SET_PDEATHSIG = 1


def main() -> None:
    if sys.platform == "linux":  # a cell that hangs must not outlive a run that is killed
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    requests, answers = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    # Whatever a user's code reads or prints stays out of the conversation.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # These take seconds, while the run is still importing them itself.
    import torch

    from gnnxbench.harness import code, work  # noqa: F401

    def answer(message: Any) -> None:
        pickle.dump(message, answers)
        answers.flush()

    held: dict[str, Any] = {}
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            request, parcels = pickle.load(requests)
            sys.path += [folder for folder in request.path if folder not in sys.path]
            if torch.get_num_threads() != request.threads:
                torch.set_num_threads(request.threads)
            held = {key: held[key] for key in request.keys if key in held}
            held |= {key: attempt(pickle.loads, parcels.pop(key)) for key in list(parcels)}
            parts: list[Any] = [attempt(pickle.loads, request.call), *map(held.get, request.keys)]
            if request.code and request.code != code.installed():
                parts = [Setback("failed", "the worker has another version of gnnxbench")]
            answer(None)  # the time limit runs from here
            unread = [part for part in parts if isinstance(part, Setback)]
            answer(pickle.dumps(unread[0] if unread else attempt(*parts)))
            del parts


if __name__ == "__main__":
    main()
