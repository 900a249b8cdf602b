//! Every fixed limit, with its reason and what happens beyond it. `docs/limits.md` mirrors them.

use std::time::Duration;

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// Outputs of one call. More is a permanent failure.
pub const CALL_OUTPUTS: usize = 10_000;
/// Bytes that a call may return, or pass to one host function. More is a permanent failure.
pub const CALL_BYTES: usize = 64 * MIB;
/// Bytes of log, stdout and stderr per call. More is a permanent failure.
pub const CALL_LOG_BYTES: usize = MIB;
/// What a log line counts for at the least, so that endless empty ones end too.
pub const LOG_LINE_MIN_BYTES: usize = 128;
/// Random bytes per request, which the host must allocate. More is a trap.
pub const RANDOM_BYTES: u64 = MIB as u64;
/// Open WASI resources per instance, each of which is host memory. More is a trap.
pub const INSTANCE_RESOURCES: usize = 1_000;
/// Linear memories per plugin, each of which takes address space. More is refused at load.
pub const PLUGIN_MEMORIES: u32 = 8;
/// The size of a plugin file. More is refused at load.
pub const PLUGIN_BYTES: usize = 512 * MIB;
/// Entries in a stage's cache, whose bytes its `memory` bounds. More fails `init`.
pub const CACHE_ENTRIES: usize = 1_000;
/// Calls after which an instance is replaced, since guests leak.
pub const INSTANCE_CALLS: u32 = 1_000_000;

/// Messages that one record may give rise to over a whole chain, where fan-outs multiply.
/// The call that passes it fails permanently.
pub const RECORD_MESSAGES: usize = 100_000;
/// The memory of those messages, which must commit in one transaction.
/// The call that passes it fails permanently.
pub const RECORD_BYTES: usize = 128 * MIB;
/// A session's length. It is repeated in every dead letter. A longer one is dead-lettered.
pub const SESSION_BYTES: usize = 8 * KIB;
/// A dead letter's `wasmill-error`. A longer reason is cut.
pub const ERROR_BYTES: usize = 4 * KIB;
/// Room that a dead letter needs beyond its message, for the headers that wasmill adds.
pub const DEAD_LETTER_HEADER_BYTES: usize = SESSION_BYTES + ERROR_BYTES + 4 * KIB;

/// Unfinished records per partition, whatever its `buffer`, so that the done-set fits one record
/// of the state topic. More stalls the partition.
pub const PARTITION_RECORDS: usize = 400_000;
/// How much stages may grow a partition's unfinished records. More holds back its next record.
pub const PARTITION_GROWTH_BYTES: usize = 64 * MIB;
/// Outputs waiting for a commit, per pipeline. More holds back the next record.
pub const UNCOMMITTED_BYTES: usize = 32 * MIB;
/// Calls waiting for an instance, per pipeline. More holds back the next record, which costs less
/// memory in its lane.
pub const WAITING_CALLS: usize = 1_024;
/// Records fetched and not yet in a buffer, per pipeline. Beyond it, stalled partitions discard
/// theirs and fetch them again later.
pub const PREFETCH_BYTES: usize = 128 * MIB;
/// Committed state that is not yet in the local cache, per pipeline. More holds back the next record.
pub const UNWRITTEN_STATE_BYTES: usize = 96 * MIB;
/// Recently used sessions in memory, per pipeline. Beyond it, the others are read from disk.
pub const RECENT_STATE_BYTES: usize = 64 * MIB;
/// Blocks of the local cache in memory, per pipeline. Beyond it, the page cache serves them.
pub const STATE_BLOCK_CACHE_BYTES: usize = 64 * MIB;
/// State lookups under way, per partition and worker. More holds back the next record.
pub const STATE_LOOKUPS: usize = 256;
/// Outputs after which a job leaves its session's other timers or parked messages for its next turn.
pub const TURN_BYTES: usize = 8 * MIB;
/// Dead letters that a run without Kafka remembers for the web page. Older ones are only printed.
pub const LOCAL_DEAD_LETTERS: usize = 100;
/// Sessions that the status lists for a pipeline, those that have waited longest first.
pub const LISTED_SESSIONS: usize = 50;
/// Held sessions that the status counts in one partition. More are left out.
pub const COUNTED_HOLDS: usize = 10_000;
/// Offsets of one audit, which takes up to 60 bytes for each and its output. More is refused.
pub const AUDITED_RECORDS: usize = 100_000_000;
/// Connections of one HTTP server. More wait to be accepted.
pub const SERVER_CONNECTIONS: usize = 10_000;
/// How long a connection may take to send a request's head, or stay idle. Then it is closed.
pub const REQUEST_HEAD_WAIT: Duration = Duration::from_secs(30);
/// Dead letters that the web page lists for a pipeline, and the bytes that it shows of each.
pub const PAGE_DEAD_LETTERS: usize = 100;
pub const PAGE_VALUE_BYTES: usize = 2 * KIB;
/// Spans that wait for the collector. More are counted, and dropped.
pub const QUEUED_SPANS: usize = 16_384;

/// Records that the gateway has taken and Kafka has not acknowledged. More is pushed back.
pub const GATEWAY_BYTES: usize = 128 * MIB;
/// What each counts for beside its own size.
pub const GATEWAY_RECORD_BYTES: usize = 256;
/// The body of one request to the gateway, and its lines. More is refused.
pub const REQUEST_BYTES: usize = 16 * MIB;
pub const REQUEST_RECORDS: usize = 100_000;
/// How long a request's body may take, and then Kafka's acknowledgement. Longer is an error.
pub const GATEWAY_WAIT: Duration = Duration::from_secs(30);
/// Unacknowledged messages of one WebSocket. It is then not read.
pub const SOCKET_WINDOW: usize = 1_000;
/// Rows of the outbox in one transaction, and the bytes after which it takes no more.
pub const OUTBOX_ROWS: usize = 5_000;
pub const OUTBOX_BYTES: usize = 8 * MIB;

/// One line of `--input` or `send`. A longer one is an error.
pub const LINE_BYTES: usize = 64 * MIB;

/// Bytes that `repeat` and `file` bring into a config's tests. More is an error in the config.
pub const TEST_DATA_BYTES: usize = 256 * MIB;
/// Records, requests and log lines of one step of a test, which an endless loop would pile up.
/// More fails the test.
pub const STEP_EVENTS: usize = 100_000;
/// The bytes of those. More fails the test.
pub const STEP_BYTES: usize = 256 * MIB;
/// The real time of one test, which only computing takes. Longer fails the test.
pub const TEST_REAL_TIME: Duration = Duration::from_secs(120);

/// Files that `wasmill dev` watches for a build. It warns, and watches no others.
pub const WATCHED_FILES: usize = 10_000;

/// How long a partition that has drained waits for its last commit. Then its new owner repeats
/// that work.
pub const LAST_COMMIT_WAIT: Duration = Duration::from_secs(5);
/// How long a command waits for a broker before it reports the cause.
pub const CONNECT_WAIT: Duration = Duration::from_secs(5);
/// How long a reload makes instances ahead, per plugin. The rest are made as calls need them.
pub const WARM_UP: Duration = Duration::from_millis(250);
/// How long a reload waits for a program to close a file that it is writing. Then it goes ahead.
pub const WRITER_WAIT: Duration = Duration::from_secs(10);
/// A canary's attempts at one message, if its stage retries for ever. Then the first plugin has it.
pub const CANARY_ATTEMPTS: u32 = 10;
