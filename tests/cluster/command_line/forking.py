"""Runs the command once for each line of input, in a fork, so that its imports are paid once."""

import gc
import json
import os
import signal
import sys

from drainer.cli.app import main


def run(words, environment, files):
    signal.alarm(120)
    os.environ.clear()
    os.environ.update(environment)
    for stream, name in enumerate(files):
        mode = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if stream else os.O_RDONLY
        os.dup2(os.open(name, mode | os.O_NOCTTY), stream)
    code = main(words)
    sys.stdout.flush()
    os._exit(code)


gc.freeze()  # or each fork would copy the imported modules when it collects garbage
for line in sys.stdin:
    if not (child := os.fork()):
        run(**json.loads(line))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
