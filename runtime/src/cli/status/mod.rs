//! `wasmill status` and `wasmill top`, which ask a running process's admin server.

mod screen;

use std::io::{self, IsTerminal, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::time::{sleep, timeout};

use super::run::Signals;
use super::{Usage, observe, operations};
use crate::admin::TOKEN_VARIABLE;
use crate::config::{self, DEFAULT_ADMIN_ADDRESS};
use crate::engine::status::Status;
use crate::text::Printable;

const ANSWER_WAIT: Duration = Duration::from_secs(15);
const REDRAW_INTERVAL: Duration = Duration::from_secs(1);

/// Switches to the terminal's other screen, without a cursor or wrapping; and back.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const CLEAR: &str = "\x1b[H\x1b[J";

struct Asker {
    address: String,
    request: http::Request<Empty<Bytes>>,
}

pub async fn status(arguments: &operations::Status) -> anyhow::Result<()> {
    let status = Asker::new(arguments)?.ask().await?;
    writeln!(io::stdout(), "{}", show(arguments, &status, None)?)?;
    ensure!(
        status.problems.is_empty(),
        "{} thing(s) need attention",
        status.problems.len()
    );
    Ok(())
}

pub async fn top(arguments: &operations::Status) -> anyhow::Result<()> {
    let (asker, mut signals) = (Asker::new(arguments)?, Signals::new()?);
    let first = asker.ask().await?;
    let is_terminal = io::stdout().is_terminal() && !arguments.json;
    let control = |codes| {
        write!(io::stdout(), "{}", if is_terminal { codes } else { "" })
            .and_then(|()| io::stdout().flush())
    };
    control(ENTER)?;
    let result = tokio::select! {
        result = follow(arguments, &asker, first, is_terminal) => result,
        () = signals.next() => Ok(()),
    };
    control(LEAVE)?;
    result
}

async fn follow(
    arguments: &operations::Status,
    asker: &Asker,
    mut last: Status,
    is_terminal: bool,
) -> anyhow::Result<()> {
    let mut frame = show(arguments, &last, None)?;
    loop {
        if is_terminal {
            let rows = console::Term::stdout().size().0.into();
            write!(
                io::stdout(),
                "{CLEAR}{}",
                frame.lines().take(rows).collect::<Vec<_>>().join("\n")
            )?;
        } else {
            writeln!(io::stdout(), "{frame}")?;
        }
        io::stdout().flush()?;
        sleep(REDRAW_INTERVAL).await;
        // The process may only be restarting.
        frame = match asker.ask().await {
            Ok(now) => show(
                arguments,
                &now,
                Some(&std::mem::replace(&mut last, now.clone())),
            )?,
            Err(error) if arguments.json => return Err(error),
            Err(error) => format!("error: {error:#}"),
        };
    }
}

fn show(
    arguments: &operations::Status,
    now: &Status,
    earlier: Option<&Status>,
) -> anyhow::Result<String> {
    Ok(match arguments.json {
        true => serde_json::to_string(now)?,
        false => screen::draw(now, earlier, arguments.session.is_some()),
    })
}

impl Asker {
    fn new(arguments: &operations::Status) -> anyhow::Result<Self> {
        let settings = arguments
            .config
            .as_deref()
            .map(config::load)
            .transpose()?
            .map(|config| config.admin)
            .unwrap_or_default();
        let address = match (
            &arguments.admin,
            settings.listen.unwrap_or(DEFAULT_ADMIN_ADDRESS),
        ) {
            (Some(given), _) => given
                .trim_start_matches("http://")
                .trim_end_matches('/')
                .to_owned(),
            (None, listen) if listen.ip().is_unspecified() => {
                SocketAddr::from((Ipv4Addr::LOCALHOST, listen.port())).to_string()
            }
            (None, listen) => listen.to_string(),
        };
        let query = arguments.session.as_ref().map(|session| {
            format!(
                "?session={}",
                utf8_percent_encode(session, NON_ALPHANUMERIC)
            )
        });
        let mut request = http::Request::get(format!(
            "http://{address}/api/status{}",
            query.unwrap_or_default()
        ));
        if let Some(token) = observe::token(&settings)? {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.body(Empty::new()).map_err(|_| {
            Usage(format!(
                "--admin cannot be {address:?}\n  help: write HOST:PORT"
            ))
        })?;
        Ok(Self { address, request })
    }

    async fn ask(&self) -> anyhow::Result<Status> {
        let exchange = async {
            let response = Client::builder(TokioExecutor::new())
                .build_http()
                .request(self.request.clone())
                .await?;
            anyhow::Ok((
                response.status(),
                response.into_body().collect().await?.to_bytes(),
            ))
        };
        let address = &self.address;
        let answer = timeout(ANSWER_WAIT, exchange)
            .await
            .map_err(anyhow::Error::from)
            .flatten();
        let (code, body) = answer.map_err(|error| {
            anyhow!("no wasmill answers at {address}: {}\n  help: start it with --admin {address}, or name its address with --admin", error.root_cause())
        })?;
        match code {
            StatusCode::OK => serde_json::from_slice(&body).with_context(|| {
                format!("what answers at {address} is not this version of wasmill")
            }),
            StatusCode::UNAUTHORIZED => bail!(
                "the token is missing or wrong\n  help: set {TOKEN_VARIABLE}, or pass the config that has it"
            ),
            _ => bail!(
                "{address} answers {code}: {}",
                Printable(body[..body.len().min(200)].trim_ascii())
            ),
        }
    }
}
