//! One upstream's pooled connections.
//!
//! Each thread has its own, so a request is written and its response read without waking another.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::PROXY_AUTHORIZATION;
use http_body_util::combinators::UnsyncBoxBody;
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use thread_local::ThreadLocal;

use super::connector::{Connector, Dial};
use super::{Error, limits};
use crate::config::{HttpVersion, Problem, Upstream};

/// Finds a dead HTTP/2 connection, on which all its requests would otherwise time out.
const PING_INTERVAL: Duration = Duration::from_secs(30);

pub type RequestBody = UnsyncBoxBody<Bytes, Error>;

type Pool = Arc<Client<Connector, RequestBody>>;

pub struct Connections {
    connector: Connector,
    version: HttpVersion,
    /// A pool keeps one HTTP/2 connection and queues what does not fit, so a thread has several.
    pools: ThreadLocal<RefCell<Vec<Pool>>>,
}

/// Counts a request against its pool, for as long as it is kept.
pub struct Seat {
    _pool: Pool,
}

impl Connections {
    pub fn new(upstream: &Upstream) -> Result<Self, Problem> {
        Ok(Self {
            connector: Connector::new(upstream)?,
            version: upstream.version,
            pools: ThreadLocal::new(),
        })
    }

    pub fn in_process(upstream: &Upstream, dial: Dial) -> Self {
        Self {
            connector: Connector::in_process(upstream, dial),
            version: HttpVersion::One,
            pools: ThreadLocal::new(),
        }
    }

    /// The secret part of what requests show a proxy.
    pub fn proxy_credential(&self) -> Option<String> {
        let authorization = self.connector.proxy_authorization()?.to_str().ok()?;
        Some(authorization.strip_prefix("Basic ")?.to_owned())
    }

    pub fn send(&self, mut request: http::Request<RequestBody>) -> (ResponseFuture, Seat) {
        if let Some(authorization) = self.connector.proxy_authorization() {
            let headers = request.headers_mut();
            headers.insert(PROXY_AUTHORIZATION, authorization.clone());
        }
        let mut pools = self.pools.get_or_default().borrow_mut();
        let has_room = |pool: &&Pool| Arc::strong_count(pool) <= limits::STREAMS_PER_CONNECTION;
        let pool = match pools.iter().find(has_room) {
            Some(pool) => pool.clone(),
            None => pools.push_mut(self.new_pool()).clone(),
        };
        (pool.request(request), Seat { _pool: pool })
    }

    fn new_pool(&self) -> Pool {
        // Room for every stream, or responses that nobody reads would stall the others.
        let window = limits::STREAM_WINDOW_BYTES * limits::STREAMS_PER_CONNECTION as u32;
        let client = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(limits::IDLE_CONNECTION)
            .http1_max_buf_size(limits::RESPONSE_HEAD_BYTES)
            .http2_only(self.version == HttpVersion::Two)
            .http2_max_header_list_size(limits::RESPONSE_HEAD_BYTES as u32)
            .http2_initial_stream_window_size(limits::STREAM_WINDOW_BYTES)
            .http2_initial_connection_window_size(window)
            .http2_keep_alive_interval(PING_INTERVAL)
            .build(self.connector.clone());
        Arc::new(client)
    }
}

/// Each HTTP/1.1 request in flight takes a descriptor, and the usual soft limit is 1,024.
pub fn raise_open_file_limit() {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the pointer is to a live `rlimit`, which the call only fills.
    if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) } != 0 {
        return;
    }
    // macOS reports no hard limit, and then refuses anything above its own.
    let soft = limit.rlim_cur;
    for wanted in [limit.rlim_max, 10_240] {
        limit.rlim_cur = wanted;
        // SAFETY: the pointer is to a live `rlimit`, which the call only reads.
        if wanted <= soft || unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit) } == 0
        {
            return;
        }
    }
}
