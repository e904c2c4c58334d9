"""redis_exporter with --check-streams: the same figures before and after a kill."""

import re
import subprocess
import sys
import time
from http.client import HTTPConnection

from redis import Redis
from story import HOST, PORT, SPARE_PORT, URL, kill_broker, say

METRICS = {
    "up": "redis_up",
    "errors": 'redis_exporter_last_scrape_error{err=""}',
    "keys": 'redis_db_keys{db="db0"}',
    "length": "redis_stream_length",
    "groups": "redis_stream_groups",
    "pending": "redis_stream_group_messages_pending",
    "lag": "redis_stream_group_lag",
    "alice": "redis_stream_group_consumer_messages_pending",
}


def scrape(exporter):
    while exporter.poll() is None:
        try:
            connection = HTTPConnection(HOST, SPARE_PORT, timeout=60)
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()
        except ConnectionRefusedError:
            time.sleep(0.05)
    sys.exit("redis_exporter ended")


def say_metrics(page):
    def value(metric):
        return re.search(rf"^{re.escape(metric)}(?:{{.*}})? (.*)", page, re.MULTILINE)[1]

    say(*(f"{name}={value(metric)}" for name, metric in METRICS.items()))


with Redis(HOST, PORT) as client:
    client.xgroup_create("orders", "workers", mkstream=True)
    for n in range(5):
        client.xadd("orders", {"n": n})
    client.xreadgroup("workers", "alice", {"orders": ">"}, count=2)

flags = [f"--redis.addr={URL}", f"--web.listen-address={HOST}:{SPARE_PORT}", "--check-streams=ord*"]
with subprocess.Popen(["redis_exporter", *flags], stdout=sys.stderr) as exporter:
    try:
        say_metrics(scrape(exporter))
        kill_broker()
        say_metrics(scrape(exporter))
    finally:
        exporter.kill()
