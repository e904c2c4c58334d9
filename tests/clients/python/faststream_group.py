"""FastStream: a group subscriber that outlives the broker, and another that reclaims."""

import asyncio

from faststream import AckPolicy
from faststream.redis import RedisBroker, StreamSub
from faststream.redis.annotations import Redis, RedisStreamMessage
from redis.asyncio import Redis as Client
from story import HOST, PORT, URL, kill_broker_async, say, say_pending

ABANDONED = (3, 4)
handled = asyncio.Queue()
workers = RedisBroker(URL)
reclaimers = RedisBroker(URL)


@workers.subscriber(
    stream=StreamSub("orders", group="workers", consumer="alice"), ack_policy=AckPolicy.MANUAL
)
async def work(n: int, message: RedisStreamMessage, redis: Redis):
    if n not in ABANDONED:
        await message.ack(redis, group="workers")
    handled.put_nowait(n)


@reclaimers.subscriber(stream=StreamSub("orders", group="workers", consumer="bob", min_idle_time=1))
async def reclaim(n: int):
    handled.put_nowait(n)


async def say_handled(verb, count):
    say(verb, *sorted([await handled.get() for _ in range(count)]))


async def main():
    async with workers, Client(host=HOST, port=PORT, decode_responses=True) as client:
        await workers.start()
        for n in range(5):
            await workers.publish(n, stream="orders")
        await say_handled("read", 5)

        await kill_broker_async()

        say_pending(await client.xpending_range("orders", "workers", "-", "+", 10))
        async with reclaimers:
            await reclaimers.start()
            await say_handled("claimed", 2)
        await workers.publish(5, stream="orders")
        await say_handled("read", 1)
        say_pending(await client.xpending_range("orders", "workers", "-", "+", 10))


asyncio.run(main())
