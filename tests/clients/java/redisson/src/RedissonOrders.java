import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.redisson.api.stream.StreamMessageId.MAX;
import static org.redisson.api.stream.StreamMessageId.MIN;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.redisson.Redisson;
import org.redisson.api.RStream;
import org.redisson.api.stream.StreamAddArgs;
import org.redisson.api.stream.StreamCreateGroupArgs;
import org.redisson.api.stream.StreamMessageId;
import org.redisson.api.stream.StreamReadGroupArgs;
import org.redisson.config.Config;

/** Redisson: a consumer group on RStream, with pendingRange, which is a Lua script. */
record RedissonOrders(RStream<String, Integer> orders) {
  public static void main(String[] args) throws IOException {
    var config = new Config();
    var address = "redis://127.0.0.1:" + System.getenv("BROKER_PORT");
    config.useSingleServer().setAddress(address).setTimeout(60_000).setRetryAttempts(30);
    var client = Redisson.create(config);
    try {
      new RedissonOrders(client.getStream("orders")).run();
    } finally {
      client.shutdown();
    }
  }

  private void run() throws IOException {
    orders.createGroup(StreamCreateGroupArgs.name("workers").makeStream());
    for (int n = 0; n < 5; n++) {
      orders.add(StreamAddArgs.entry("n", n));
    }
    ack(read("alice").subList(0, 3));

    System.out.println("> kill");
    System.in.read();

    sayPending();
    say("pendingRange", orders.pendingRange("workers", MIN, MAX, 10));
    say(
        "pendingRange of alice",
        orders.pendingRange("workers", "alice", MIN, MAX, 0, MILLISECONDS, 10));
    for (var group : orders.listGroups()) {
      System.out.printf(
          "> group %s consumers=%d pending=%d%n",
          group.getName(), group.getConsumers(), group.getPending());
    }
    for (var consumer : orders.listConsumers("workers")) {
      System.out.printf("> consumer %s pending=%d%n", consumer.getName(), consumer.getPending());
    }
    var claimed = orders.autoClaim("workers", "bob", 0, MILLISECONDS, MIN, 10);
    var taken = say("claimed", claimed.getMessages());
    orders.add(StreamAddArgs.entry("n", 5));
    taken.addAll(read("bob"));
    ack(taken);
    sayPending();
  }

  private List<StreamMessageId> read(String consumer) {
    return say("read", orders.readGroup("workers", consumer, StreamReadGroupArgs.neverDelivered()));
  }

  private void ack(List<StreamMessageId> ids) {
    System.out.println("> acked " + orders.ack("workers", ids.toArray(StreamMessageId[]::new)));
  }

  private void sayPending() {
    var line = new StringBuilder("> pending");
    for (var entry : orders.listPending("workers", MIN, MAX, 10)) {
      line.append(" " + entry.getConsumerName() + ":" + entry.getDeliveryCount());
    }
    System.out.println(line);
  }

  private static List<StreamMessageId> say(
      String verb, Map<StreamMessageId, Map<String, Integer>> entries) {
    var line = new StringBuilder("> " + verb);
    entries.values().forEach(fields -> line.append(" " + fields.get("n")));
    System.out.println(line);
    return new ArrayList<>(entries.keySet());
  }
}
