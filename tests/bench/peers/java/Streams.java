import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The workloads on Kafka Streams, exactly once. */
final class Streams {
  private static final String STORE = "counts";
  private static final int PARTITIONS = 8;

  private Streams() {}

  public static void main(String[] arguments) {
    var builder = new StreamsBuilder();
    var stream = builder.stream(Job.INPUT, Consumed.with(Serdes.Bytes(), Serdes.ByteArray()));
    if (Job.COUNTS) {
      // Its changelog makes it durable, and the cache merges a session's writes until each commit.
      var store = Stores.inMemoryKeyValueStore(STORE);
      builder.addStateStore(
          Stores.keyValueStoreBuilder(store, Serdes.Bytes(), Serdes.Long()).withCachingEnabled());
      stream = stream.processValues(Counter::new, STORE);
    } else {
      for (int stage = 0; stage < Job.STAGES; stage++) {
        stream = stream.mapValues(value -> Job.write(Job.measure(value)));
      }
    }
    stream.to(Job.OUTPUT, Produced.with(Serdes.Bytes(), Serdes.ByteArray()));

    var streams = new KafkaStreams(builder.build(), settings());
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  private static Properties settings() {
    int cores = Runtime.getRuntime().availableProcessors();
    var settings = new Properties();
    settings.put("bootstrap.servers", Job.BROKERS);
    settings.put("application.id", Job.OUTPUT);
    settings.put("state.dir", "state");
    settings.put("processing.guarantee", "exactly_once_v2");
    settings.put("num.stream.threads", Job.WAIT_MS > 0 ? PARTITIONS : Math.min(cores, PARTITIONS));
    settings.put("producer.batch.size", 256 * 1024);
    if (Job.IS_PACED) {
      // At a high rate, more frequent commits make it fall behind.
      settings.put("commit.interval.ms", Job.PER_SECOND > 10_000 ? 30 : 10);
      settings.put("poll.ms", 10);
      settings.put("producer.linger.ms", 1);
      settings.put("producer.retry.backoff.ms", 1);
    } else if (Job.WAIT_MS > 0) {
      settings.put("consumer.max.poll.records", 10);
    } else {
      settings.put("commit.interval.ms", 500);
    }
    return settings;
  }

  private static final class Counter implements FixedKeyProcessor<Bytes, byte[], byte[]> {
    private FixedKeyProcessorContext<Bytes, byte[]> context;
    private KeyValueStore<Bytes, Long> counts;

    @Override
    public void init(FixedKeyProcessorContext<Bytes, byte[]> context) {
      this.context = context;
      counts = context.getStateStore(STORE);
    }

    @Override
    public void process(FixedKeyRecord<Bytes, byte[]> record) {
      var chat = Job.measure(record.value());
      Long before = counts.get(record.key());
      chat.count = before == null ? 1 : before + 1;
      counts.put(record.key(), chat.count);
      context.forward(record.withValue(Job.write(chat)));
    }
  }
}
