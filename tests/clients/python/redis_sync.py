"""redis-py: a consumer group, on one client that outlives the broker."""

from redis import Redis
from story import HOST, PORT, ids, kill_broker, say, say_orders, say_pending

with Redis(HOST, PORT, client_name="orders", decode_responses=True) as client:
    client.xgroup_create("orders", "workers", mkstream=True)
    with client.pipeline() as pipeline:
        for n in range(5):
            pipeline.xadd("orders", {"n": n}, maxlen=1000)
        pipeline.execute()
    [(_, read)] = client.xreadgroup("workers", "alice", {"orders": ">"}, count=10)
    say_orders("read", read)
    say("acked", client.xack("orders", "workers", *ids(read[:3])))

    kill_broker()

    say_pending(client.xpending_range("orders", "workers", "-", "+", 10))
    _, claimed, _ = client.xautoclaim("orders", "workers", "bob", min_idle_time=0)
    say_orders("claimed", claimed)
    client.xadd("orders", {"n": 5})
    [(_, read)] = client.xreadgroup("workers", "bob", {"orders": ">"}, block=0)
    say_orders("read", read)
    say("acked", client.xack("orders", "workers", *ids(claimed + read)))
    say_pending(client.xpending_range("orders", "workers", "-", "+", 10))
