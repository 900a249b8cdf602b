import com.fasterxml.jackson.annotation.JsonInclude;
import java.io.IOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import tools.jackson.databind.ObjectMapper;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.ObjectWriter;

/** A workload, as the benchmark sets it out in the environment, and its handler. */
final class Job {
  static final String BROKERS = System.getenv("BROKERS");
  static final String INPUT = System.getenv("INPUT");
  static final String OUTPUT = System.getenv("OUTPUT");
  /** If not empty, a call to it takes the place of the wait. */
  static final String URL = System.getenv("URL");

  static final int STAGES = number("STAGES");
  static final int SESSIONS = number("SESSIONS");
  static final int WAIT_MS = number("WAIT_MS");
  static final int FAIL_EVERY = number("FAIL_EVERY");
  static final boolean COUNTS = number("COUNTS") > 0;
  static final int PER_SECOND = number("PER_SECOND");
  static final boolean IS_PACED = PER_SECOND > 0;

  private static final ObjectReader READER = new ObjectMapper().readerFor(Chat.class);
  private static final ObjectWriter WRITER = new ObjectMapper().writerFor(Chat.class);

  private Job() {}

  /** The JSON of a record. */
  public static final class Chat {
    public String session;
    public long seq;
    public long sent;
    public String text;
    public int length;

    @JsonInclude(JsonInclude.Include.NON_DEFAULT)
    public long count;
  }

  /** Parses, maybe waits, and adds a field. */
  static Chat measure(byte[] value) {
    try {
      Chat chat = READER.readValue(value);
      if (!URL.isEmpty()) {
        post(value);
      } else if (WAIT_MS > 0) {
        Thread.sleep(WAIT_MS);
      }
      chat.length = chat.text.getBytes(StandardCharsets.UTF_8).length;
      return chat;
    } catch (IOException | InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  static byte[] write(Chat chat) {
    return WRITER.writeValueAsBytes(chat);
  }

  private static void post(byte[] value) throws IOException {
    var connection = (HttpURLConnection) URI.create(URL).toURL().openConnection();
    connection.setDoOutput(true);
    connection.getOutputStream().write(value);
    try (var answer = connection.getInputStream()) {
      answer.readAllBytes();
    }
  }

  private static int number(String name) {
    return Integer.parseInt(System.getenv(name));
  }
}
