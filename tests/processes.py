"""Runs commands as a user would, with this environment's programs first on PATH."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT, BIN = Path(__file__).parents[1], Path(sys.executable).parent


def start(command, folder, output=subprocess.PIPE, stdin=None, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYSPARK_")}
    inherited["PATH"] = f"{BIN}{os.pathsep}{inherited['PATH']}"
    pipes = {"stdin": stdin, "stdout": output, "stderr": output, "text": True}
    return psutil.Popen(list(map(str, command)), cwd=folder, env=inherited | environment, **pipes)


def finish(process):
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, out + err
    return out, err


def kill(process):
    """End the process and all that it started, with no chance to clean up."""
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()


def survivors(folder):
    """The processes that still work in this folder after they have had time to end."""
    deadline = time.monotonic() + 30
    while True:
        found = [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(folder)]
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.05)
