//! HTTP for stages: grants, secrets, connections, rate limits and breakers.
//!
//! A call's requests each become an [`Exchange`], and its [`Caller`] then says whether an upstream
//! is to blame for its failure.

mod address;
mod breaker;
mod caller;
mod connections;
mod connector;
mod error;
mod exchange;
mod headers;
pub mod limits;
mod mask;
mod rate;
mod renewal;
mod response;
mod signing;
mod timing;
mod tls;

use std::sync::Arc;

pub use self::caller::{Caller, Ending, History, Tenure, Verdict, Wait};
pub use self::connections::Connections;
pub use self::connector::Dial;
pub use self::error::{Error, ErrorKind, refused};
pub use self::exchange::{Exchange, Request, Timeouts, whole_body};
pub use self::headers::from_pairs as headers_from_pairs;
pub use self::renewal::is_same_upstream;
pub use self::timing::Timing;
pub use self::tls::client as tls_client;
use self::{breaker::Breaker, mask::Mask, rate::RateLimit, signing::Signer};
use crate::config::{self, Problem, Problems, Stage, did_you_mean};
use crate::text::shortened;

/// Enough of a host that was asked for to recognise it.
const SHOWN_HOST_BYTES: usize = 100;

/// All upstreams of a process. Every stage that is granted one shares its limits.
pub struct Upstreams(Vec<Arc<Upstream>>);

struct Upstream {
    settings: config::Upstream,
    connections: Connections,
    mask: Mask,
    signer: Option<Signer>,
    rate: Option<RateLimit>,
    breaker: Breaker,
}

/// What one stage may call.
pub struct Grants {
    stage: String,
    granted: Vec<Arc<Upstream>>,
    /// The names of all upstreams, to say how one would be granted.
    defined: Vec<String>,
}

impl Upstreams {
    /// Connects to none of them.
    pub fn new(all: &[config::Upstream]) -> Result<Self, Problems> {
        if !all.is_empty() {
            connections::raise_open_file_limit();
        }
        let (mut upstreams, mut problems) = (Vec::new(), Vec::new());
        for settings in all {
            match Upstream::new(settings) {
                Ok(upstream) => upstreams.push(Arc::new(upstream)),
                Err(problem) => problems.push(problem),
            }
        }
        if problems.is_empty() {
            Ok(Self(upstreams))
        } else {
            Err(Problems(problems))
        }
    }

    /// For a test: each is reached through what `dial` gives for its name, and never by a socket.
    pub fn in_process(all: &[config::Upstream], dial: impl Fn(&str) -> Dial) -> Self {
        let upstream = |settings: &config::Upstream| {
            let connections = Connections::in_process(settings, dial(&settings.name));
            Arc::new(Upstream::with(settings, connections))
        };
        Self(all.iter().map(upstream).collect())
    }

    pub fn grants(&self, stage: &Stage) -> Grants {
        let is_granted = |upstream: &&Arc<Upstream>| stage.upstreams.contains(upstream.name());
        Grants {
            stage: stage.name.clone(),
            granted: self.0.iter().filter(is_granted).cloned().collect(),
            defined: self.0.iter().map(|each| each.name().clone()).collect(),
        }
    }
}

impl Upstream {
    fn new(settings: &config::Upstream) -> Result<Self, Problem> {
        Ok(Self::with(settings, Connections::new(settings)?))
    }

    fn with(settings: &config::Upstream, connections: Connections) -> Self {
        let mut settings = settings.clone();
        // A proxy's error page may quote the request that it was sent.
        settings.secrets.extend(connections.proxy_credential());
        Self {
            connections,
            mask: Mask::new(&settings.secrets),
            signer: Signer::new(&settings.signing_keys),
            rate: settings.rate.map(RateLimit::new),
            breaker: Breaker::new(&settings.name, settings.patience),
            settings,
        }
    }

    fn name(&self) -> &String {
        &self.settings.name
    }
}

impl Grants {
    pub fn is_empty(&self) -> bool {
        self.granted.is_empty()
    }

    /// Each upstream's name, and why its breaker is open, if it is.
    pub fn breakers(&self) -> impl Iterator<Item = (&str, Option<String>)> {
        self.granted
            .iter()
            .map(|upstream| (upstream.name().as_str(), upstream.breaker.judge().outage()))
    }

    /// Ignores case, as URL libraries lower that of a host.
    fn find(&self, host: &str) -> Result<&Arc<Upstream>, Error> {
        let is_it = |upstream: &&Arc<Upstream>| upstream.name().eq_ignore_ascii_case(host);
        let found = self.granted.iter().find(is_it);
        found.ok_or_else(|| self.refusal(&shortened(host, SHOWN_HOST_BYTES)))
    }

    #[cold]
    fn refusal(&self, host: &str) -> Error {
        let stage = &self.stage;
        let granting = |name: &str| {
            let granted = self.granted.iter().map(|upstream| upstream.name().as_str());
            let names: Vec<_> = granted.chain([name]).collect();
            format!("set upstreams = {names:?} on stage {stage:?}")
        };
        let defined = || self.defined.iter().map(String::as_str);
        let fix = if let Some(name) = defined().find(|name| name.eq_ignore_ascii_case(host)) {
            granting(name)
        } else if host.is_empty() || host.contains(['.', ':', '@', '\\']) {
            let granting = granting("NAME");
            format!("call http://NAME/path, put the address in [upstreams.NAME], and {granting}")
        } else if let Some(meant) = did_you_mean(host, defined()) {
            format!("did you mean http://{meant}/?")
        } else {
            format!("add [upstreams.{host}] with a url, and {}", granting(host))
        };
        refused(format!("the upstream {host:?} is not granted; {fix}"))
    }
}
