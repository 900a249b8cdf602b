//! A slow HTTP service on loopback. `/100/` answers after 100 ms.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};

/// Room for every session to connect at once.
const BACKLOG: u32 = 8_192;

pub struct Service {
    address: SocketAddr,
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
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(
                    http1::Builder::new()
                        .serve_connection(TokioIo::new(stream), service_fn(answer)),
                );
            }
        });
        Ok(Self {
            address,
            _runtime: runtime,
        })
    }

    pub fn url(&self, wait_ms: u64) -> String {
        format!("http://{}/{wait_ms}", self.address)
    }
}

async fn answer(request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let wait_ms = request.uri().path().trim_matches('/').parse().unwrap_or(0);
    drop(request);
    tokio::time::sleep(Duration::from_millis(wait_ms)).await;
    Ok(Response::new("{}".into()))
}
