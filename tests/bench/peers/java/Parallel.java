import io.confluent.parallelconsumer.PCRetriableException;
import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelConsumerOptions.CommitMode;
import io.confluent.parallelconsumer.ParallelConsumerOptions.ProcessingOrder;
import io.confluent.parallelconsumer.ParallelEoSStreamProcessor;
import io.confluent.parallelconsumer.RecordContext;
import java.time.Duration;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.ThreadPoolExecutor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The workloads on Confluent's Parallel Consumer, in key order. An argument turns transactions on. */
final class Parallel {
  private Parallel() {}

  public static void main(String[] arguments) {
    boolean isTransactional = arguments.length > 0;
    // A batch is handled by one thread, and fails as one. In a transaction, its outputs repeat.
    boolean isBatched = Job.WAIT_MS == 0 && Job.FAIL_EVERY == 0 && !isTransactional;
    // A thread waits for the broker to acknowledge its outputs, so without batches it takes many.
    int threads = isBatched ? 16 : Math.min(Job.SESSIONS, 5_000);
    var options =
        ParallelConsumerOptions.<String, byte[]>builder()
            .consumer(consumer())
            .producer(producer(isTransactional))
            .ordering(ProcessingOrder.KEY)
            .commitMode(
                isTransactional
                    ? CommitMode.PERIODIC_TRANSACTIONAL_PRODUCER
                    : CommitMode.PERIODIC_CONSUMER_ASYNCHRONOUS)
            .commitInterval(Duration.ofMillis(Job.IS_PACED ? 100 : 1_000))
            .maxConcurrency(threads)
            .batchSize(isBatched ? 200 : 1)
            .messageBufferSize(Job.WAIT_MS > 0 ? 15_000 : 50_000)
            .retryDelayProvider(record -> Duration.ofNanos(750_000))
            .build();
    var processor =
        new ParallelEoSStreamProcessor<>(options) {
          @Override
          protected ThreadPoolExecutor setupWorkerPool(int size) {
            var pool = super.setupWorkerPool(size);
            // Thousands of platform threads cost it nine tenths of its rate.
            if (!isBatched) {
              pool.setThreadFactory(Thread.ofVirtual().factory());
            }
            return pool;
          }
        };
    processor.subscribe(List.of(Job.INPUT));
    processor.pollAndProduceMany(batch -> batch.stream().map(Parallel::handle).toList());
  }

  private static ProducerRecord<String, byte[]> handle(RecordContext<String, byte[]> record) {
    var chat = Job.measure(record.value());
    if (Job.FAIL_EVERY > 0
        && chat.seq % Job.FAIL_EVERY == 0
        && record.getNumberOfFailedAttempts() == 0) {
      throw new PCRetriableException("a first attempt");
    }
    return new ProducerRecord<>(Job.OUTPUT, record.key(), Job.write(chat));
  }

  private static KafkaConsumer<String, byte[]> consumer() {
    var settings = new Properties();
    settings.put("bootstrap.servers", Job.BROKERS);
    settings.put("group.id", Job.OUTPUT);
    settings.put("enable.auto.commit", false);
    settings.put("auto.offset.reset", "earliest");
    settings.put("isolation.level", "read_committed");
    settings.put("max.poll.records", 5_000);
    return new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer());
  }

  private static KafkaProducer<String, byte[]> producer(boolean isTransactional) {
    var settings = new Properties();
    settings.put("bootstrap.servers", Job.BROKERS);
    settings.put("batch.size", 256 * 1024);
    settings.put("retry.backoff.ms", 1);
    if (isTransactional) {
      settings.put("transactional.id", Job.OUTPUT);
    }
    return new KafkaProducer<>(settings, new StringSerializer(), new ByteArraySerializer());
  }
}
