"""redis-benchmark: its own tests and a given command, with every write there after a kill."""

import csv
import subprocess

from redis import Redis
from story import ADDRESS_FLAGS, HOST, PORT, kill_broker, say


def benchmark(arguments):
    command = ["redis-benchmark", *ADDRESS_FLAGS, "--csv", *arguments.split()]
    # Warnings, such as one for settings that it could not fetch, would spoil the table.
    table = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, timeout=60)
    say("ran", *(row["test"].split()[0] for row in csv.DictReader(table.splitlines())))


with Redis(HOST, PORT) as client:
    client.xgroup_create("mystream", "workers", mkstream=True)
    benchmark("-c 10 -n 2000 -t ping,xadd")
    benchmark("-c 1 -P 8 -n 400 XREADGROUP GROUP workers alice COUNT 1 STREAMS mystream >")

    kill_broker()

    pending = client.xpending("mystream", "workers")["pending"]
    say("length", client.xlen("mystream"), "pending", pending)
