//! HTTP servers on loopback, which stand in for upstreams and keep what they are sent.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Version};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsAcceptor;
use wasmill_cluster::free_port;

use super::{Config, Record, Stage, guest, probe, turn};

/// Stops when it is dropped.
pub struct Mock {
    pub address: SocketAddr,
    site: Arc<Site>,
    runtime: Option<Runtime>,
}

struct Site {
    answer: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    tls: Option<TlsAcceptor>,
    requests: Mutex<Vec<Request>>,
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Counts from 0, in the order of arrival.
    pub number: usize,
    pub at: Instant,
    /// The client's port, which tells connections apart.
    pub connection: u16,
    pub version: Version,
    pub method: String,
    /// As in the request line.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Clone)]
pub struct Reply {
    head: http::Response<()>,
    body: Bytes,
    delay: Duration,
    end: Option<StreamEnd>,
}

/// What follows the last byte of a body that was sent with no length.
#[derive(Clone, Copy)]
pub enum StreamEnd {
    Finish,
    Stall,
    Break,
}

/// A probe that sends its `http` orders through one of the two interfaces.
pub type Interface = fn() -> Stage;

pub fn wasi_probe() -> Stage {
    probe().set("plugin", guest("probe-wasi-http").to_str().unwrap())
}

/// One stage, which is granted the mock as the upstream `api`, at the path `/v1`.
pub fn calling(mock: &Mock, stage: Stage) -> Config {
    Config::new(stage.granted("api")).upstream("api", "url", mock.url("/v1"))
}

/// The first turn of a session, which orders this request.
pub fn requesting(session: &str, request: Value) -> Record {
    turn(session, 0).ordering(json!({"http": request}))
}

/// A stage that posts each value to the upstream `api`, and outputs nothing.
pub fn deliverer() -> Stage {
    Stage::new("deliver", "builtin:deliver").set("settings.upstream", "api")
}

impl Mock {
    pub fn new(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::with_tls(None, answer)
    }

    /// Answers everything with 200 and `ok`.
    pub fn ok() -> Self {
        Self::new(|_| Reply::new(200, "ok"))
    }

    /// Gives these replies in turn, and then the last one again.
    pub fn scripted(replies: impl Into<Vec<Reply>>) -> Self {
        let replies = replies.into();
        Self::new(move |request| replies[request.number.min(replies.len() - 1)].clone())
    }

    pub fn with_tls(
        tls: Option<TlsAcceptor>,
        answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let mut mock = Self {
            address: (Ipv4Addr::LOCALHOST, free_port().unwrap()).into(),
            site: Arc::new(Site {
                answer: Box::new(answer),
                tls,
                requests: Mutex::default(),
            }),
            runtime: None,
        };
        mock.listen();
        mock
    }

    pub fn url(&self, path: &str) -> String {
        let scheme = self.site.tls.as_ref().map_or("http", |_| "https");
        format!("{scheme}://{}{path}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.site.requests.lock().clone()
    }

    pub fn count(&self) -> usize {
        self.site.requests.lock().len()
    }

    /// Cuts its connections, and refuses new ones until [`Self::listen`].
    pub fn shut(&mut self) {
        self.runtime = None;
    }

    pub fn listen(&mut self) {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(async {
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(true)?;
            socket.bind(self.address)?;
            socket.listen(4096)
        });
        let (listener, site) = (listener.unwrap(), self.site.clone());
        runtime.spawn(async move {
            while let Ok((socket, client)) = listener.accept().await {
                socket.set_nodelay(true).ok();
                let site = site.clone();
                tokio::spawn(async move {
                    match site.tls.clone() {
                        Some(tls) => site.serve(tls.accept(socket).await.ok()?, client).await,
                        None => site.serve(socket, client).await,
                    }
                });
            }
        });
        self.runtime = Some(runtime);
    }
}

impl Site {
    async fn serve<S>(self: Arc<Self>, socket: S, client: SocketAddr) -> Option<()>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let service =
            hyper::service::service_fn(move |request| self.clone().respond(request, client.port()));
        let server = auto::Builder::new(TokioExecutor::new());
        let served = server.serve_connection(TokioIo::new(socket), service);
        served.await.ok()
    }

    async fn respond(
        self: Arc<Self>,
        request: http::Request<Incoming>,
        connection: u16,
    ) -> hyper::Result<http::Response<UnsyncBoxBody<Bytes, io::Error>>> {
        let (head, body) = request.into_parts();
        // Copied, or each request would keep its connection's whole read buffer.
        let body = Bytes::copy_from_slice(&body.collect().await?.to_bytes());
        let reply = {
            let mut requests = self.requests.lock();
            let request = Request {
                number: requests.len(),
                at: Instant::now(),
                connection,
                version: head.version,
                method: head.method.to_string(),
                target: head.uri.to_string(),
                headers: head.headers,
                body,
            };
            (self.answer)(requests.push_mut(request))
        };
        if !reply.delay.is_zero() {
            tokio::time::sleep(reply.delay).await;
        }
        Ok(reply.into_response())
    }
}

impl Request {
    /// All values of that name, joined with commas. Empty if there is none.
    pub fn header(&self, name: &str) -> String {
        let values = self.headers.get_all(name).into_iter();
        let values: Vec<_> = values.map(|value| value.to_str().unwrap()).collect();
        values.join(",")
    }

    /// The body, as the record that was delivered.
    pub fn record(&self) -> Record {
        Record::of(self.body.clone())
    }
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self {
            head: http::Response::builder().status(status).body(()).unwrap(),
            body: body.into(),
            delay: Duration::ZERO,
            end: None,
        }
    }

    pub fn status(status: u16) -> Self {
        Self::new(status, "")
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.head.headers_mut().append(name, value.parse().unwrap());
        self
    }

    pub fn after(mut self, delay: Duration) -> Self {
        self.delay = delay;
        self
    }

    /// Sends the body in about ten pieces, with no length.
    pub fn streamed(mut self, end: StreamEnd) -> Self {
        self.end = Some(end);
        self
    }

    fn into_response(self) -> http::Response<UnsyncBoxBody<Bytes, io::Error>> {
        let Self { head, body, .. } = self;
        let Some(end) = self.end else {
            return head.map(|()| Full::new(body).map_err(io::Error::other).boxed_unsync());
        };
        let pieces = body.chunks(body.len() / 10 + 1);
        let frames = pieces.map(|piece| Ok(Frame::data(body.slice_ref(piece))));
        let last = match end {
            StreamEnd::Finish => stream::empty().boxed(),
            StreamEnd::Stall => stream::pending().boxed(),
            StreamEnd::Break => stream::iter([Err(io::Error::other("cut"))]).boxed(),
        };
        let frames = stream::iter(frames.collect::<Vec<_>>()).chain(last);
        let spaced = frames.then(|frame| async {
            tokio::time::sleep(Duration::from_millis(2)).await;
            frame
        });
        head.map(|()| StreamBody::new(spaced).boxed_unsync())
    }
}
