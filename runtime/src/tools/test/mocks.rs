//! Upstreams that answer as a test says: HTTP servers at the far end of an in-memory pipe.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::DuplexStream;
use wasmill_core::message::Header;

use super::journal::{Event, Fact, Journal};
use crate::config::cases::{Answer, Reply};
use crate::limits::{KIB, STEP_BYTES};
use crate::text::shortened;
use crate::upstream::Dial;

const PIPE_BYTES: usize = 64 * KIB;
const SHOWN_PATH_BYTES: usize = 200;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone)]
pub struct Mocks {
    /// By upstream.
    replies: Arc<Mutex<HashMap<String, Replies>>>,
    journal: Arc<Journal>,
}

/// Each with whether it has been used.
#[derive(Default)]
struct Replies(Vec<(Reply, bool)>);

impl Replies {
    /// The first unused one that fits, or else the last that fits.
    fn next(&mut self, fits: impl Fn(&Reply) -> bool) -> Option<&mut (Reply, bool)> {
        let unused = self.0.iter().position(|(reply, used)| !used && fits(reply));
        let position = unused.or_else(|| self.0.iter().rposition(|(reply, _)| fits(reply)))?;
        Some(&mut self.0[position])
    }
}

impl Mocks {
    pub fn new(journal: Arc<Journal>) -> Self {
        let replies = Arc::default();
        Self { replies, journal }
    }

    pub fn set(&self, upstream: &str, replies: &[Reply]) {
        let unused = replies.iter().map(|reply| (reply.clone(), false));
        self.replies
            .lock()
            .insert(upstream.to_owned(), Replies(unused.collect()));
    }

    pub fn dial(&self, upstream: &str) -> Dial {
        let (mocks, upstream) = (self.clone(), Arc::<str>::from(upstream));
        Arc::new(move || mocks.accept(upstream.clone()))
    }

    /// A connection serves one request, so that each can be refused.
    fn accept(&self, upstream: Arc<str>) -> io::Result<DuplexStream> {
        if let Some(replies) = self.replies.lock().get_mut(&*upstream)
            && let Some((reply, used)) = replies.next(|_| true)
            && matches!(reply.answer, Answer::Refused)
        {
            *used = true;
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        let mocks = self.clone();
        let service = service_fn(move |request| mocks.clone().answer(upstream.clone(), request));
        let mut server = http1::Builder::new();
        server.keep_alive(false).auto_date_header(false);
        tokio::spawn(server.serve_connection(TokioIo::new(far), service));
        Ok(near)
    }

    /// An error closes the connection with no response.
    async fn answer(
        self,
        upstream: Arc<str>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, BoxError> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, STEP_BYTES).collect().await?.to_bytes();
        let (method, path) = (head.method.as_str(), head.uri.to_string());
        let headers = head.headers.iter();
        let headers =
            headers.map(|(name, value)| Header::new(name.as_str(), Some(value.as_bytes())));
        let event = Event(vec![
            ("upstream", Fact::of(&*upstream)),
            ("method", Fact::of(method)),
            ("path", Fact::of(&*path)),
            ("headers", Fact::Entries(headers.collect())),
            ("body", Fact::of(body)),
        ]);
        self.journal
            .note(event, |events, event| events.requests.push(event));

        let Some(reply) = self.take(&upstream, method, &path) else {
            let path = shortened(&path, SHOWN_PATH_BYTES);
            self.journal.halt(
                format!("the upstream {upstream:?} has no reply for {method} {path}"),
                format!("add one, as in mock.{upstream:?} = [{{ status = 200 }}]"),
            );
            return Err("no reply".into());
        };
        if !reply.delay.is_zero() {
            tokio::time::sleep(reply.delay).await;
        }
        let Answer::Response {
            status,
            headers,
            body,
        } = reply.answer
        else {
            return Err("reset".into());
        };
        let mut response = Response::new(Full::new(body));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }

    fn take(&self, upstream: &str, method: &str, path: &str) -> Option<Reply> {
        let mut replies = self.replies.lock();
        let (reply, used) = replies.get_mut(upstream)?.next(|reply| {
            !matches!(reply.answer, Answer::Refused)
                && reply.method.as_ref().is_none_or(|wanted| wanted == method)
                && reply.path.as_ref().is_none_or(|wanted| wanted == path)
        })?;
        *used = true;
        Some(reply.clone())
    }
}
