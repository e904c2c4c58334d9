"""taskiq: a worker on RedisStreamBroker, with results that outlive the broker."""

import asyncio

from story import URL, kill_broker_async, say
from taskiq.api import run_receiver_task
from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

backend = RedisAsyncResultBackend(URL, result_ex_time=600)
broker = RedisStreamBroker(URL, unacknowledged_lock_timeout=60).with_result_backend(backend)


@broker.task(task_name="square")
async def square(n):
    return n * n


@broker.task(task_name="invert")
async def invert(n):
    return 1 / n


async def say_results(tasks):
    say("results", *[(await task.wait_result()).return_value for task in tasks])


async def main():
    await broker.startup()
    worker = asyncio.create_task(run_receiver_task(broker))
    tasks = [await square.kiq(n) for n in range(3)]
    await say_results(tasks)
    failure = await (await invert.kiq(0)).wait_result()
    say("error", type(failure.error).__name__)

    await kill_broker_async()

    await say_results(tasks)
    await say_results([await square.kiq(n) for n in (3, 4)])
    worker.cancel()
    await asyncio.wait([worker])
    await broker.shutdown()


asyncio.run(main())
