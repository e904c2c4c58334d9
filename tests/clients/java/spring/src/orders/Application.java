package orders;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.springframework.boot.CommandLineRunner;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.annotation.Bean;
import org.springframework.data.domain.Range;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.stream.Consumer;
import org.springframework.data.redis.connection.stream.MapRecord;
import org.springframework.data.redis.connection.stream.PendingMessage;
import org.springframework.data.redis.connection.stream.ReadOffset;
import org.springframework.data.redis.connection.stream.RecordId;
import org.springframework.data.redis.connection.stream.StreamOffset;
import org.springframework.data.redis.core.StreamOperations;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.stream.StreamMessageListenerContainer;
import org.springframework.data.redis.stream.StreamMessageListenerContainer.StreamMessageListenerContainerOptions;
import org.springframework.data.redis.stream.StreamMessageListenerContainer.StreamReadRequest;

/** Spring Boot on Lettuce: a listener container whose subscription outlives the broker. */
@SpringBootApplication
public class Application implements CommandLineRunner {
  private final BlockingQueue<MapRecord<String, String, String>> inbox =
      new LinkedBlockingQueue<>();
  private final StreamOperations<String, String, String> streams;

  Application(StringRedisTemplate template) {
    streams = template.opsForStream();
  }

  /** Starts the application, and stops it when {@link #run} is done. */
  public static void main(String[] args) {
    new SpringApplicationBuilder(Application.class)
        .properties("spring.data.redis.url=redis://127.0.0.1:${BROKER_PORT}")
        .run(args)
        .close();
  }

  @Bean(initMethod = "start")
  StreamMessageListenerContainer<String, MapRecord<String, String, String>> container(
      RedisConnectionFactory connections) {
    streams.createGroup("orders", "workers");
    var options =
        StreamMessageListenerContainerOptions.builder()
            .batchSize(10)
            .pollTimeout(Duration.ZERO)
            .build();
    var container = StreamMessageListenerContainer.create(connections, options);
    var request =
        StreamReadRequest.builder(StreamOffset.create("orders", ReadOffset.lastConsumed()))
            .consumer(Consumer.from("workers", "alice"))
            .autoAcknowledge(false)
            .errorHandler(System.err::println)
            // By default the first error, such as a lost connection, ends the subscription.
            .cancelOnError(error -> false)
            .build();
    container.register(request, inbox::add);
    return container;
  }

  @Override
  public void run(String... args) throws Exception {
    ack(addAndReceive("0", "1", "2", "3", "4").subList(0, 3));

    System.out.println("> kill");
    System.in.read();

    var stuck = sayPending();
    var taken = say("claimed", streams.claim("orders", "workers", "bob", Duration.ZERO, stuck));
    taken.addAll(addAndReceive("5"));
    ack(taken);
    sayPending();
  }

  private List<RecordId> addAndReceive(String... orders) throws InterruptedException {
    for (var n : orders) {
      streams.add("orders", Map.of("n", n));
    }
    var received = new ArrayList<MapRecord<String, String, String>>();
    while (received.size() < orders.length) {
      received.add(inbox.take());
    }
    return say("read", received);
  }

  private void ack(List<RecordId> ids) {
    long acked = streams.acknowledge("orders", "workers", ids.toArray(RecordId[]::new));
    System.out.println("> acked " + acked);
  }

  private RecordId[] sayPending() {
    var pending = streams.pending("orders", "workers", Range.unbounded(), 10);
    var owners = pending.map(e -> e.getConsumerName() + ":" + e.getTotalDeliveryCount());
    System.out.println("> pending " + String.join(" ", owners));
    return pending.stream().map(PendingMessage::getId).toArray(RecordId[]::new);
  }

  private static List<RecordId> say(String verb, List<MapRecord<String, String, String>> records) {
    var orders = records.stream().map(entry -> entry.getValue().get("n")).toList();
    System.out.println("> " + verb + " " + String.join(" ", orders));
    return new ArrayList<>(records.stream().map(MapRecord::getId).toList());
  }
}
