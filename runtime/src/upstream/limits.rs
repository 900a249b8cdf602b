//! The fixed limits on HTTP, each with what happens beyond it. `docs/upstreams.md` mirrors them.

use std::time::Duration;

use crate::limits::{KIB, MIB};

/// Requests of one call, since waiting for a rate limit does not run down its timeout.
/// More are refused.
pub const CALL_REQUESTS: usize = 10_000;
/// Requests that one call has open at once, each of which may take a connection. More are refused.
pub const OPEN_REQUESTS: usize = 100;
/// The URL that a plugin gives. A longer one is refused.
pub const URL_BYTES: usize = 16 * KIB;
/// The headers that a plugin gives, each of which counts for 32 bytes more. More are refused.
pub const REQUEST_HEADER_BYTES: usize = 32 * KIB;
/// A response's status line and headers. More is a broken response.
pub const RESPONSE_HEAD_BYTES: usize = 64 * KIB;
/// The body of a signed request, which the host must hold whole. More is refused.
pub const SIGNED_BODY_BYTES: usize = 4 * MIB;
/// One write to a `wasi:http` request's body. Plugins are told to split a larger one.
pub const WRITE_BYTES: usize = 16 * KIB;
/// Writes that wait for the network. After that the plugin waits too.
pub const WAITING_WRITES: usize = 4;
/// What an HTTP/2 server may send of a body ahead of the plugin's reading. Then it waits.
pub const STREAM_WINDOW_BYTES: u32 = 256 * KIB as u32;
/// Requests on one HTTP/2 connection, which is the least that servers are advised to allow.
/// More open another connection.
pub const STREAMS_PER_CONNECTION: usize = 100;
/// How long an unused connection is kept. It is below the 60 s at which many proxies close one.
pub const IDLE_CONNECTION: Duration = Duration::from_secs(50);
/// How long `Retry-After` can hold back other messages than the one that got it. Then one probes.
pub const SHARED_RETRY_AFTER: Duration = Duration::from_secs(5 * 60);
