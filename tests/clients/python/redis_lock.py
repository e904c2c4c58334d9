"""redis-py's Lock: held through a kill, then extended, released and left to expire."""

from redis import Redis
from redis.exceptions import LockNotOwnedError
from story import HOST, PORT, kill_broker, say

with Redis(HOST, PORT) as client:
    lock = client.lock("leader", timeout=600)
    rival = client.lock("leader", timeout=0.05, blocking=False)
    say("acquired", lock.acquire())
    say("rival acquired", rival.acquire())

    kill_broker()

    say("owned", lock.owned())
    say("rival acquired", rival.acquire())
    lock.extend(6000)
    say("extended", client.ttl("leader") > 6000)
    lock.reacquire()
    say("reacquired", 0 < client.ttl("leader") <= 600)
    lock.release()
    say("locked", lock.locked())
    say("rival acquired", rival.acquire())
    say("acquired after expiry", lock.acquire())
    try:
        rival.release()
    except LockNotOwnedError:
        say("rival's release refused")
