"""Cleans up after a supervisor that had no chance to, as when it is sent SIGKILL.

Run as a script, it leads the process group of the supervisor's servers. Its input is a pipe that
ends when the supervisor does. It then ends the group and removes the folders named as arguments.
"""

import os
import shutil
import signal
import sys
import time


def main() -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpid()
    if os.fork():
        os.wait()  # Keeps the group's id in use until the copy has left it and ended it.
        return
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    for folder in sys.argv[1:]:
        for _ in range(2):  # A dying server may yet finish making a file.
            time.sleep(0.05)
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
