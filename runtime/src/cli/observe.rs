//! Starts what lets a run be watched: the admin server and the tracer.

use std::env;
use std::net::SocketAddr;

use super::{Usage, logging};
use crate::admin::{Server, TOKEN_VARIABLE};
use crate::config::{self, Config, parse_token};
use crate::traces::Tracer;

/// `address` wins over the config's.
pub fn start(address: Option<SocketAddr>, config: &Config) -> anyhow::Result<Server> {
    config.traces.as_ref().map(Tracer::start).transpose()?;
    let Some(address) = address.or(config.admin.listen) else {
        return Ok(Server::default());
    };
    let settings = config::Server {
        listen: Some(address),
        token: token(&config.admin)?,
        hosts: config.admin.hosts.clone(),
    };
    Server::start(&settings, |text| logging::redact(text).into())
}

pub fn token(settings: &config::Server) -> anyhow::Result<Option<String>> {
    match (&settings.token, env::var(TOKEN_VARIABLE)) {
        (None, Ok(token)) => {
            Ok(Some(parse_token(&token).map_err(|why| {
                Usage(format!("{TOKEN_VARIABLE} is refused: {why}"))
            })?))
        }
        (token, _) => Ok(token.clone()),
    }
}

pub async fn finish() {
    if let Some(tracer) = Tracer::running() {
        tracer.flush().await;
    }
}
