"""A broker process that can be killed and started again on the same port and data."""

import contextlib
import os
import socket
import subprocess
import time

from .toolchains import environment

HOST = "127.0.0.1"
START_TIMEOUT_S = 60


@contextlib.contextmanager
def reserved_port():
    """A port that the kernel gives to nobody else, even while its server is down."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        yield holder.getsockname()[1]


class Broker:
    def __init__(self, command, port, directory, log):
        self.port = port
        self.command = [*command, "--port", str(self.port), "--dir", os.fspath(directory)]
        self.log = log

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(
            self.command, env=environment(), stdout=self.log, stderr=self.log
        )
        deadline = time.monotonic() + START_TIMEOUT_S
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise ChildProcessError("the broker did not start")
            time.sleep(0.02)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def check_alive(self):
        if self.process.poll() is not None:
            raise ChildProcessError(f"the broker ended with status {self.process.returncode}")

    def answers(self):
        try:
            with socket.create_connection((HOST, self.port), timeout=1) as connection:
                connection.sendall(b"PING\r\n")
                return connection.makefile("rb").readline() == b"+PONG\r\n"
        except OSError:
            return False
