import static redis.clients.jedis.StreamEntryID.NEW_ENTRY;
import static redis.clients.jedis.StreamEntryID.XREADGROUP_UNDELIVERED_ENTRY;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import redis.clients.jedis.ConnectionPoolConfig;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.StreamEntryID;
import redis.clients.jedis.params.XAutoClaimParams;
import redis.clients.jedis.params.XPendingParams;
import redis.clients.jedis.params.XReadGroupParams;
import redis.clients.jedis.resps.StreamEntry;

/** Jedis: a consumer group, on a pool that outlives the broker. */
record JedisOrders(RedisClient client) {
  public static void main(String[] args) throws IOException {
    var pool = new ConnectionPoolConfig();
    pool.setTestOnBorrow(true);
    int port = Integer.parseInt(System.getenv("BROKER_PORT"));
    var timeout = DefaultJedisClientConfig.builder().timeoutMillis(60_000).build();
    var builder = RedisClient.builder().hostAndPort("127.0.0.1", port);
    try (var client = builder.clientConfig(timeout).poolConfig(pool).build()) {
      new JedisOrders(client).run();
    }
  }

  private void run() throws IOException {
    var start = new StreamEntryID();
    client.xgroupCreate("orders", "workers", start, true);
    try (var pipeline = client.pipelined()) {
      for (int n = 0; n < 5; n++) {
        pipeline.xadd("orders", NEW_ENTRY, Map.of("n", String.valueOf(n)));
      }
    }
    ack(read("alice").subList(0, 3));

    System.out.println("> kill");
    System.in.read();

    sayPending();
    var claimed = client.xautoclaim("orders", "workers", "bob", 0, start, new XAutoClaimParams());
    var taken = new ArrayList<>(claimed.getValue());
    say("claimed", taken.stream().map(entry -> entry.getFields().get("n")));
    client.xadd("orders", NEW_ENTRY, Map.of("n", "5"));
    taken.addAll(read("bob"));
    ack(taken);
    sayPending();
  }

  private List<StreamEntry> read(String consumer) {
    var options = new XReadGroupParams().count(10).block(0);
    var streams = Map.of("orders", XREADGROUP_UNDELIVERED_ENTRY);
    var entries = client.xreadGroup("workers", consumer, options, streams).get(0).getValue();
    say("read", entries.stream().map(entry -> entry.getFields().get("n")));
    return entries;
  }

  private void ack(List<StreamEntry> entries) {
    var ids = entries.stream().map(StreamEntry::getID).toArray(StreamEntryID[]::new);
    System.out.println("> acked " + client.xack("orders", "workers", ids));
  }

  private void sayPending() {
    var pending = client.xpending("orders", "workers", new XPendingParams("-", "+", 10));
    say("pending", pending.stream().map(e -> e.getConsumerName() + ":" + e.getDeliveredTimes()));
  }

  private static void say(String verb, Stream<String> words) {
    System.out.println("> " + verb + " " + words.collect(Collectors.joining(" ")));
  }
}
