"""redis-cli: --pipe, --scan, --bigkeys, --stat, and the prompt on a terminal."""

import os
import re
import subprocess

import pexpect
from story import ADDRESS_FLAGS, kill_broker, say


def run(*arguments, stdin=""):
    command = ["redis-cli", *ADDRESS_FLAGS, *arguments]
    return subprocess.check_output(command, input=stdin, text=True, timeout=60)


def on_terminal(*arguments):
    return pexpect.spawn(
        "redis-cli",
        [*ADDRESS_FLAGS, *arguments],
        env=os.environ | {"TERM": "xterm", "REDISCLI_HISTFILE": os.devnull},
        dimensions=(24, 250),
        encoding="utf-8",
    )


commands = [f"XADD orders * n {n}\r\n" for n in range(1000)]
commands += ["XADD refunds * n 0\r\n", "XGROUP CREATE orders workers 0\r\n"]
say("pipe", run("--pipe", stdin="".join(commands)).splitlines()[-1])

kill_broker()

say("scan", *sorted(set(run("--scan").split())))
say("scan", *set(run("--scan", "--pattern", "ref*").split()))
biggest = re.search(r"Biggest +stream found \W+(\w+)\W+ has (.*)", run("--bigkeys"))
say("bigkeys", *biggest.groups())

with on_terminal("--stat") as stat:
    stat.expect(r"\n(\d+) +[\d.]+[BKMG] +\d+ +\d+ ")
    say("stat", f"keys={stat.match[1]}")

with on_terminal() as prompt:
    prompt.expect_exact("> ")
    prompt.send("XADD ")
    prompt.expect(r"key \[(NOMKSTREAM)\]")
    say("hint", prompt.match[1])
    prompt.sendcontrol("u")
    prompt.send("XLEN orders\r")
    prompt.expect(r"(\(\w+\) .*?)\r")
    say("prompt", prompt.match[1])
