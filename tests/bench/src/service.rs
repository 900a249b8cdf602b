//! A slow HTTP service on loopback. `/100/` answers after 100 ms, and `/deliveries` notes what it gets.

use std::fmt::Display;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};

use crate::load::now_us;

/// Room for every session to connect at once.
const BACKLOG: u32 = 8_192;

/// Each body, with the time at which it came.
type Deliveries = Arc<Mutex<Vec<(Bytes, u64)>>>;

pub struct Service {
    address: SocketAddr,
    pub deliveries: Deliveries,
    _runtime: Runtime,
}

impl Service {
    pub fn start() -> Result<Self> {
        rlimit::increase_nofile_limit(u64::MAX)?;
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()?;
        let listener = runtime.block_on(async {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            socket.listen(BACKLOG)
        })?;
        let address = listener.local_addr()?;
        let deliveries = Deliveries::default();
        let noted = deliveries.clone();
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let noted = noted.clone();
                tokio::spawn(http1::Builder::new().serve_connection(
                    TokioIo::new(stream),
                    service_fn(move |request| answer(request, noted.clone())),
                ));
            }
        });
        Ok(Self {
            address,
            deliveries,
            _runtime: runtime,
        })
    }

    pub fn url(&self, path: impl Display) -> String {
        format!("http://{}/{path}", self.address)
    }
}

async fn answer(
    request: Request<Incoming>,
    deliveries: Deliveries,
) -> hyper::Result<Response<String>> {
    if request.uri().path() == "/deliveries" {
        let body = request.collect().await?.to_bytes();
        deliveries.lock().push((body, now_us()));
        return Ok(Response::default());
    }
    let wait_ms = request.uri().path().trim_matches('/').parse().unwrap_or(0);
    drop(request);
    tokio::time::sleep(Duration::from_millis(wait_ms)).await;
    Ok(Response::new("{}".into()))
}
