"""Runs the command once for each line of input, in a fork, so that its imports are paid once."""

import json
import os
import signal
import sys
from pathlib import Path

from drainer.cli.app import main


def run(words, environment, out, err):
    signal.alarm(120)
    os.environ.clear()
    os.environ.update(environment)
    for stream, name, mode in ((0, os.devnull, "r"), (1, out, "w"), (2, err, "w")):
        with Path(name).open(mode) as file:
            os.dup2(file.fileno(), stream)
    code = main(words)
    sys.stdout.flush()
    os._exit(code)


for line in sys.stdin:
    if not (child := os.fork()):
        run(**json.loads(line))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
