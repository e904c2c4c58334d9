"""FastStream: request and reply over a stream, a list and a channel."""

import asyncio

from faststream.redis import RedisBroker, StreamSub
from redis.asyncio import Redis
from story import HOST, PORT, URL, kill_broker_async, say

broker = RedisBroker(URL)


@broker.subscriber(stream=StreamSub("stream", group="workers", consumer="alice"))
@broker.subscriber(list="list")
@broker.subscriber(channel="channel")
async def double(n: int):
    return 2 * n


async def ask_each_way():
    # A channel keeps nothing, so its subscriber has to be there first.
    async with Redis(host=HOST, port=PORT) as client:
        while await client.pubsub_numsub("channel") != [(b"channel", 1)]:
            await asyncio.sleep(0.05)
    for n, kind in enumerate(["stream", "list", "channel"], start=2):
        reply = await broker.request(n, timeout=60, **{kind: kind})
        say(kind, await reply.decode())


async def main():
    async with broker:
        await broker.start()
        await ask_each_way()
        await kill_broker_async()
        await ask_each_way()


asyncio.run(main())
