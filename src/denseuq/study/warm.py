"""The warm process has imported torch once, and forks for each job. Imports take longer than most small jobs.

It loads no module that a stage runs, so each job gets the code as it is then. A job that cannot reach it starts cold.
"""

import gc
import json
import logging
import os
import select
import signal
import socket
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import NoReturn

ADDRESS = "DENSEUQ_WARM"
PRELOADED = (
    *("torch", "torch._dynamo", "safetensors.torch", "scipy.ndimage", "scipy.optimize", "PIL.Image"),
    *("cv2", "tqdm", "filelock", "pydantic.main", "yaml"),
)


def hand_over() -> int | None:
    """Have this process's job run there, and return its exit status, or None if there is no such process."""
    if ADDRESS not in os.environ:
        return None
    with socket.socket(socket.AF_UNIX) as line:
        try:
            line.connect(os.environ[ADDRESS])
            socket.send_fds(line, [b"."], [0, 1, 2])
            line.sendall(json.dumps([sys.argv, dict(os.environ), os.getcwd()]).encode() + b"\n")  # noqa: PTH109
            answers = line.makefile()
            worker = int(answers.readline())
        except (OSError, ValueError):
            return None
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the worker too
        signal.signal(signal.SIGTERM, lambda number, _: os.kill(worker, number))
        if status := answers.readline():
            return int(status)
        print("the job was killed, perhaps for lack of memory", file=sys.stderr)
        return 1


def _work(line: socket.socket) -> NoReturn:
    """Run the caller's job in this fork, with the caller's streams, arguments, environment and folder."""
    status = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for standard, received in enumerate(socket.recv_fds(line, 1, 3)[1]):
            os.dup2(received, standard)
        sys.argv, environment, folder = json.loads(line.makefile().readline())
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        line.sendall(b"%d\n" % os.getpid())
        threading.Thread(target=_end_with_the_caller, args=[line], daemon=True).start()
        status = import_module("denseuq.study.command").main()
    finally:
        try:
            logging.shutdown()
            sys.stdout.flush()
            line.sendall(b"%d\n" % status)
        finally:
            os._exit(0)


def _end_with_the_caller(line: socket.socket) -> None:
    """Kill this fork as soon as the caller's process ends."""
    line.recv(1)
    os.kill(os.getpid(), signal.SIGKILL)


def serve(listener: socket.socket, params_file: Path) -> None:
    """Fork for each job until standard input closes, which it does when Snakemake ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()
    for name in PRELOADED:
        import_module(name)
    import_module("denseuq.provenance.sources").parse_ahead()
    # The jobs then find it in the parser's cache.
    import_module("denseuq.config.yaml_reading").read_mapping(params_file)
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as line:
            if os.fork() == 0:
                listener.close()
                _work(line)
    os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), Path(sys.argv[2]))
