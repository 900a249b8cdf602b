//! Opens connections to one upstream: direct, or through the proxy that the environment names.

use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::{BoxFuture, poll_fn};
use http::header::HeaderValue;
use http::uri::{Scheme, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;
use tower_service::Service;

use super::tls;
use crate::config::{Problem, Upstream};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Keeps a connection that awaits a slow answer known to the firewalls on its way.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

/// Opens a connection to a test's stand-in for an upstream, or refuses one.
pub type Dial = Arc<dyn Fn() -> io::Result<DuplexStream> + Send + Sync>;

#[derive(Clone)]
pub struct Connector {
    route: Route,
    timeout: Duration,
}

#[derive(Clone)]
enum Route {
    InProcess(Dial),
    Direct(HttpsConnector<HttpConnector>),
    /// TLS to the upstream, inside a `CONNECT`.
    Tunnelled(HttpsConnector<Tunnel<HttpsConnector<HttpConnector>>>),
    /// Plain requests, which the proxy reads and passes on.
    Forwarded {
        connector: HttpsConnector<HttpConnector>,
        proxy: Uri,
        authorization: Option<HeaderValue>,
    },
}

impl Connector {
    pub fn new(upstream: &Upstream) -> Result<Self, Problem> {
        let problem = |cause: &str, help| {
            let message = format!(
                "the upstream {:?} cannot be reached: {cause}",
                upstream.name
            );
            upstream.place.problem(message, help)
        };
        let url = &upstream.url;
        let proxy = Matcher::from_env().intercept(url);
        let proxy = proxy.filter(|_| !is_loopback(url));
        let proxy_scheme = proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str());
        if !matches!(proxy_scheme, None | Some("http" | "https")) {
            let help =
                "name an HTTP proxy in HTTPS_PROXY or HTTP_PROXY, or add the host to NO_PROXY";
            return Err(problem("wasmill does not use SOCKS proxies", help));
        }
        let is_secure = url.scheme() == Some(&Scheme::HTTPS);
        let tls = tls::settings(upstream, is_secure || proxy_scheme == Some("https")).map_err(
            |cause| problem(&cause, "install ca-certificates, or set the upstream's ca"),
        )?;

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        // Shared among the host's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(upstream.connect_timeout));
        let route = match proxy {
            None => Route::Direct((tcp, tls.for_upstream).into()),
            Some(proxy) if is_secure => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), (tcp, tls.for_proxy).into());
                if let Some(authorization) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(authorization.clone());
                }
                Route::Tunnelled((tunnel, tls.for_upstream).into())
            }
            Some(proxy) => Route::Forwarded {
                connector: (tcp, tls.for_proxy).into(),
                proxy: proxy.uri().clone(),
                authorization: proxy.basic_auth().cloned(),
            },
        };
        Ok(Self {
            route,
            timeout: upstream.connect_timeout,
        })
    }

    pub fn in_process(upstream: &Upstream, dial: Dial) -> Self {
        Self {
            route: Route::InProcess(dial),
            timeout: upstream.connect_timeout,
        }
    }

    /// What each request must carry as `Proxy-Authorization`.
    pub fn proxy_authorization(&self) -> Option<&HeaderValue> {
        match &self.route {
            Route::Forwarded { authorization, .. } => authorization.as_ref(),
            _ => None,
        }
    }
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        let Self { route, timeout } = self.clone();
        let connect = async move {
            match route {
                Route::InProcess(dial) => Ok(Stream {
                    transport: Box::new(TokioIo::new(dial()?)),
                    is_forwarded: false,
                    is_h2: false,
                }),
                Route::Direct(connector) => open(connector, url, false).await,
                Route::Tunnelled(connector) => open(connector, url, false).await,
                Route::Forwarded {
                    connector, proxy, ..
                } => open(connector, proxy, true).await,
            }
        };
        Box::pin(async move {
            let late = |_| format!("no connection in {}", humantime::format_duration(timeout));
            tokio::time::timeout(timeout, connect).await.map_err(late)?
        })
    }
}

async fn open<C>(mut connector: C, url: Uri, is_forwarded: bool) -> Result<Stream, BoxError>
where
    C: Service<Uri, Error = BoxError, Response: Transport + Connection>,
{
    poll_fn(|cx| connector.poll_ready(cx)).await?;
    let transport = connector.call(url).await?;
    Ok(Stream {
        is_forwarded,
        is_h2: transport.connected().is_negotiated_h2(),
        transport: Box::new(transport),
    })
}

trait Transport: Read + Write + Send + Unpin + 'static {}

impl<T: Read + Write + Send + Unpin + 'static> Transport for T {}

/// A connection by any route.
pub struct Stream {
    transport: Box<dyn Transport>,
    is_forwarded: bool,
    is_h2: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_forwarded);
        if self.is_h2 {
            connected.negotiated_h2()
        } else {
            connected
        }
    }
}

impl Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.transport).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.transport.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.transport).poll_shutdown(cx)
    }
}
