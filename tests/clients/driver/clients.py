"""Every program, and the transcript that it must print. README.md explains the protocol."""

from dataclasses import dataclass

from .toolchains import GO, JAVA, NODE, PHP, PYTHON, REDIS, Toolchain


@dataclass(frozen=True)
class Client:
    toolchains: tuple[Toolchain, ...]
    command: str
    transcript: list[str]


def python(program, transcript, *also):
    return Client((PYTHON, *also), f"python python/{program}", transcript)


def node(program, transcript):
    return Client((NODE,), f"node node/{program}", transcript)


def java(module, main, transcript):
    built = f"java/{module}/target"
    classpath = f'"{built}/classes:$(cat {built}/classpath)"'
    return Client((JAVA,), f"java -XX:TieredStopAtLevel=1 -cp {classpath} {main}", transcript)


# Alice reads five orders and acknowledges three. After the kill Bob claims the other two, a sixth
# is added and read, and those three are acknowledged. A pending entry is "owner:deliveries".
ORDERS = [
    "read 0 1 2 3 4",
    "acked 3",
    "kill",
    "pending alice:1 alice:1",
    "claimed 3 4",
    "read 5",
    "acked 3",
    "pending",
]

CLIENTS = {
    "redis-py": python("redis_sync.py", ORDERS),
    "redis-py-asyncio": python("redis_asyncio.py", ORDERS),
    "redis-py-lock": python(
        "redis_lock.py",
        [
            "acquired True",
            "rival acquired False",
            "kill",
            "owned True",
            "rival acquired False",
            "extended True",
            "reacquired True",
            "locked False",
            "rival acquired True",
            "acquired after expiry True",
            "rival's release refused",
        ],
    ),
    "faststream": python("faststream_group.py", [s for s in ORDERS if not s.startswith("acked")]),
    "faststream-request": python(
        "faststream_request.py",
        ["stream 4", "list 6", "channel 8", "kill", "stream 4", "list 6", "channel 8"],
    ),
    "taskiq": python(
        "taskiq_results.py",
        ["results 0 1 4", "error ZeroDivisionError", "kill", "results 0 1 4", "results 9 16"],
    ),
    "node-redis": node("node-redis.js", ORDERS),
    "ioredis": node("ioredis.js", ORDERS),
    "socket.io": node(
        "socket-io.js",
        [
            "received first",
            "sockets 1",
            "kill",
            "recovered true",
            "received missed",
            "received live",
        ],
    ),
    "go-redis": Client((GO,), "orders", ORDERS),
    "jedis": java("jedis", "JedisOrders", ORDERS),
    "spring-boot": java("spring", "orders.Application", ORDERS),
    "redisson": java(
        "redisson",
        "RedissonOrders",
        [
            *ORDERS[:4],
            "pendingRange 3 4",
            "pendingRange of alice 3 4",
            "group workers consumers=1 pending=2",
            "consumer alice pending=2",
            *ORDERS[4:],
        ],
    ),
    "symfony": Client(
        (PHP,),
        "php php/messenger.php",
        [
            "handled prompt",
            "took abandoned",
            "kill",
            "handled abandoned delayed",
            "early 0",
            "stream 0 scheduled 1",
        ],
    ),
    "redis-cli": python(
        "redis_cli.py",
        [
            "pipe errors: 0, replies: 1002",
            "kill",
            "scan orders refunds",
            "scan refunds",
            "bigkeys orders 1000 entries",
            "stat keys=2",
            "hint NOMKSTREAM",
            "prompt (integer) 1000",
        ],
        REDIS,
    ),
    "redis-benchmark": python(
        "redis_benchmark.py",
        [
            "ran PING_INLINE PING_MBULK XADD",
            "ran XREADGROUP",
            "kill",
            "length 2000 pending 400",
        ],
        REDIS,
    ),
    "redis_exporter": python(
        "redis_exporter.py",
        [
            "up=1 errors=0 keys=1 length=5 groups=1 pending=2 lag=3 alice=2",
            "kill",
            "up=1 errors=0 keys=1 length=5 groups=1 pending=2 lag=3 alice=2",
        ],
        GO,
    ),
}
