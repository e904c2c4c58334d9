"""redis-py with asyncio: a consumer group, with a reader that blocks beside its producer."""

import asyncio

from redis.asyncio import Redis
from story import HOST, PORT, ids, kill_broker_async, say, say_orders, say_pending


async def main():
    async with Redis(host=HOST, port=PORT, decode_responses=True) as client:

        async def read_while(consumer, producing):
            reading = client.xreadgroup("workers", consumer, {"orders": ">"}, block=0)
            [(_, entries)], _ = await asyncio.gather(reading, producing)
            say_orders("read", entries)
            return entries

        await client.xgroup_create("orders", "workers", mkstream=True)
        transaction = client.pipeline()
        for n in range(5):
            transaction.xadd("orders", {"n": n})
        read = await read_while("alice", transaction.execute())
        say("acked", await client.xack("orders", "workers", *ids(read[:3])))

        await kill_broker_async()

        pending = await client.xpending_range("orders", "workers", "-", "+", 10)
        say_pending(pending)
        stuck = [entry["message_id"] for entry in pending]
        claimed = await client.xclaim("orders", "workers", "bob", 0, stuck)
        say_orders("claimed", claimed)
        read = await read_while("bob", client.xadd("orders", {"n": 5}))
        say("acked", await client.xack("orders", "workers", *ids(claimed + read)))
        say_pending(await client.xpending_range("orders", "workers", "-", "+", 10))


asyncio.run(main())
