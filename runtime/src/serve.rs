//! What wasmill's HTTP servers share: a thread of their own, and who may ask.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use ring::hmac;
use tokio::sync::Semaphore;
use tower_service::Service;

use crate::config;
use crate::limits::{REQUEST_HEAD_WAIT, SERVER_CONNECTIONS};
use crate::tools::Usage;

/// Nothing from elsewhere, nothing inline, and no framing.
const POLICY: &str = "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'; base-uri 'none'";

pub struct Access {
    address: SocketAddr,
    /// Tokens are compared by their signatures, which takes the same time whatever they share.
    token: Option<(hmac::Key, hmac::Tag)>,
    hosts: Vec<String>,
}

impl Access {
    /// `fix` says how to give a token.
    pub fn new(settings: &config::Server, fix: &str) -> anyhow::Result<Self> {
        let config::Server {
            listen,
            token,
            hosts,
        } = settings.clone();
        let address = listen.context("the server has no address")?;
        ensure!(
            token.is_some() || address.ip().is_loopback(),
            Usage(format!(
                "other machines can reach {address}, so it needs a token\n  help: {fix}; or listen on 127.0.0.1"
            ))
        );
        let token = token.map(|token| {
            let key = hmac::Key::new(hmac::HMAC_SHA256, token.as_bytes());
            let tag = hmac::sign(&key, token.as_bytes());
            (key, tag)
        });
        Ok(Self {
            address,
            token,
            hosts,
        })
    }

    /// A page on another site can make a browser ask, under that site's origin or, by way of DNS,
    /// under that site's name.
    fn refuse_stranger(&self, headers: &HeaderMap) -> Option<&'static str> {
        let text = |name| {
            headers
                .get(name)
                .map(|value| value.to_str().unwrap_or_default())
        };
        let authority = text(HOST).unwrap_or_default();
        let is_ours = authority.parse::<Authority>().is_ok_and(|authority| {
            let host = authority.host();
            let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || names.any(|name| name.eq_ignore_ascii_case(host))
        });
        let is_same_origin = text(ORIGIN).is_none_or(|origin| {
            origin
                .split_once("://")
                .is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(authority))
        });
        match (is_ours, is_same_origin) {
            (false, _) => {
                Some("this server does not go by that name; add it to hosts in the config\n")
            }
            (_, false) => Some("pages of other origins may not use this server\n"),
            _ => None,
        }
    }

    fn has_token(&self, headers: &HeaderMap) -> bool {
        let given = headers
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let given = given
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map_or("", |(_, token)| token.trim());
        self.token
            .as_ref()
            .is_none_or(|(key, tag)| hmac::verify(key, given.as_bytes(), tag.as_ref()).is_ok())
    }
}

/// `private` needs the token, if there is one. Returns the address, which has its port by now.
pub fn start(
    name: &str,
    access: Access,
    public: Router,
    private: Router,
) -> anyhow::Result<SocketAddr> {
    let address = access.address;
    let listener = TcpListener::bind(address).with_context(|| {
        format!("the {name} server cannot listen on {address}; choose another address")
    })?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;

    let access = Arc::new(access);
    let private = private.route_layer(from_fn_with_state(access.clone(), require_token));
    let router = public
        .merge(private)
        .layer(from_fn_with_state(access, refuse_strangers));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let listener = {
        let _inside = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    thread::Builder::new()
        .name(name.into())
        .spawn(move || runtime.block_on(accept(listener, router)))?;
    Ok(address)
}

async fn accept(listener: tokio::net::TcpListener, router: Router) {
    let seats = Arc::new(Semaphore::new(SERVER_CONNECTIONS));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely there is no descriptor to spare.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        drop(stream.set_nodelay(true));
        let router = router.clone();
        let service = hyper::service::service_fn(move |request| router.clone().call(request));
        let mut server = http1::Builder::new();
        server
            .timer(TokioTimer::new())
            .header_read_timeout(REQUEST_HEAD_WAIT);
        tokio::spawn(async move {
            drop(
                server
                    .serve_connection(TokioIo::new(stream), service)
                    .with_upgrades()
                    .await,
            );
            drop(seat);
        });
    }
}

async fn refuse_strangers(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    match access.refuse_stranger(request.headers()) {
        Some(why) => (StatusCode::FORBIDDEN, headers, why).into_response(),
        None => (headers, next.run(request).await).into_response(),
    }
}

async fn require_token(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    if access.has_token(request.headers()) {
        return next.run(request).await;
    }
    let why = "the token is missing or wrong; send it as Authorization: Bearer TOKEN\n";
    (
        StatusCode::UNAUTHORIZED,
        [(WWW_AUTHENTICATE, "Bearer")],
        why,
    )
        .into_response()
}
