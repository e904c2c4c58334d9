"""The programs' side of the driver's protocol."""

import asyncio
import os

HOST = "127.0.0.1"
PORT = int(os.environ["BROKER_PORT"])
SPARE_PORT = int(os.environ["SPARE_PORT"])
URL = f"redis://{HOST}:{PORT}"
# How Redis's own tools take the address.
ADDRESS_FLAGS = ["-h", HOST, "-p", str(PORT)]


def say(*words):
    print(">", *words)


def say_orders(verb, entries):
    say(verb, *(fields["n"] for _, fields in entries))


def say_pending(entries):
    say("pending", *(f"{entry['consumer']}:{entry['times_delivered']}" for entry in entries))


def ids(entries):
    return [entry_id for entry_id, _ in entries]


def kill_broker():
    say("kill")
    input()


async def kill_broker_async():
    await asyncio.to_thread(kill_broker)
