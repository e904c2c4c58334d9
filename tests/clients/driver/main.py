"""Runs real Redis clients against Millrace, killing the broker where each program asks."""

import argparse
import difflib
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from . import toolchains
from .broker import HOST, Broker, reserved_port
from .clients import CLIENTS
from .toolchains import CLIENTS_DIR, REDIS, TARGET_DIR, WORK_DIR

PROGRAM_TIMEOUT_S = 120
LOG_TAIL_LINES = 120


class WrongTranscript(Exception):
    pass


def converse(client, broker, log):
    """Runs the program to its end, and returns the lines that it marked with "> "."""
    transcript = []
    with (
        reserved_port() as spare,
        subprocess.Popen(
            f"exec {client.command}",
            shell=True,
            cwd=CLIENTS_DIR,
            env=toolchains.environment()
            | {"BROKER_PORT": str(broker.port), "SPARE_PORT": str(spare)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            errors="replace",
        ) as program,
    ):
        watchdog = threading.Timer(PROGRAM_TIMEOUT_S, program.kill)
        watchdog.start()
        try:
            for line in program.stdout:
                log.write(line)
                if line.startswith("> "):
                    transcript.append(line[2:].strip())
                if line == "> kill\n":
                    broker.check_alive()
                    broker.kill()
                    broker.start()
                    print(file=program.stdin, flush=True)
            program.wait()
            if watchdog.finished.is_set():
                raise TimeoutError(f"the program did not end in {PROGRAM_TIMEOUT_S} s")
        finally:
            watchdog.cancel()
            program.kill()
    broker.check_alive()
    if program.returncode:
        raise ChildProcessError(f"the program ended with status {program.returncode}")
    return transcript


def test(client, broker_command, log):
    with (
        tempfile.TemporaryDirectory() as data,
        reserved_port() as port,
        Broker(broker_command, port, data, log) as broker,
    ):
        transcript = converse(client, broker, log)
    if transcript != client.transcript:
        raise WrongTranscript("\n".join(difflib.ndiff(client.transcript, transcript)))


def step(name, action):
    """Runs `action(log)`, prints its verdict, and returns whether it passed."""
    path = WORK_DIR / "logs" / f"{name.replace(' ', '-')}.log"
    path.unlink(missing_ok=True)
    started = time.monotonic()
    try:
        with path.open("a", buffering=1) as log:
            action(log)
    except (OSError, subprocess.CalledProcessError, WrongTranscript) as error:
        tail = path.read_text(errors="replace").splitlines()[-LOG_TAIL_LINES:]
        sys.stdout.write("\n    ".join([f"FAIL {name} ({path})", *tail]) + f"\n{error}\n")
        return False
    sys.stdout.write(f"ok   {name} ({time.monotonic() - started:.1f} s)\n")
    return True


def in_parallel(steps, workers):
    with ThreadPoolExecutor(workers) as pool:
        return list(pool.map(step, steps.keys(), steps.values()))


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/clients/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CLIENT", help=", ".join(CLIENTS))
    parser.add_argument(
        "--reference", action="store_true", help="run against Redis (REDIS_SERVER, else on PATH)"
    )
    parser.add_argument(
        "--quick", action="store_true", help="reuse what an earlier run installed, and do not lint"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in CLIENTS]:
        parser.error(f"no such client: {', '.join(unknown)} (choose from {', '.join(CLIENTS)})")
    return arguments


def main():
    arguments = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    (WORK_DIR / "logs").mkdir(parents=True, exist_ok=True)
    clients = {name: CLIENTS[name] for name in arguments.names or CLIENTS}
    needed = {toolchain for client in clients.values() for toolchain in client.toolchains}
    if arguments.reference:
        needed.add(REDIS)
    if arguments.quick:
        needed.clear()
    installs = {f"install {t.name}": partial(toolchains.install, t) for t in needed}
    lints = {
        f"lint {t.name}": partial(toolchains.shell, t.lint, t.folder) for t in needed if t.lint
    }

    if arguments.reference:
        broker = [os.environ.get("REDIS_SERVER", "redis-server"), "--bind", HOST, "--save", ""]
        broker += ["--appendonly", "yes", "--appendfsync", "always"]
    elif "MILLRACE" in os.environ:
        broker = [os.environ["MILLRACE"]]
    else:
        broker = [TARGET_DIR / "debug/millrace"]
        installs["build millrace"] = partial(toolchains.shell, "cargo build", ".")
    tests = {name: partial(test, client, broker) for name, client in clients.items()}

    # Downloads overlap freely. Programs get the machine to themselves: clients have timeouts.
    verdicts = in_parallel(installs, workers=8)
    if all(verdicts):
        verdicts += in_parallel(lints, workers=8)
        verdicts += in_parallel(tests, workers=2)
    print(f"{sum(verdicts)} passed, {verdicts.count(False)} failed")
    return 0 if all(verdicts) else 1
