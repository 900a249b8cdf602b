//! Carries upstreams over a reload. An unchanged one keeps its connections, rate limit and breaker.

use std::sync::Arc;

use super::{Grants, Upstreams};
use crate::config::{self, Problems};

impl Upstreams {
    pub fn renewed(&self, all: &[config::Upstream]) -> Result<Self, Problems> {
        let (mut kept, mut changed) = (Vec::new(), Vec::new());
        for settings in all {
            match self
                .0
                .iter()
                .find(|known| is_same_upstream(&known.settings, settings))
            {
                Some(known) => kept.push(known.clone()),
                None => changed.push(settings.clone()),
            }
        }
        kept.extend(Self::new(&changed)?.0);
        Ok(Self(kept))
    }
}

impl Grants {
    pub fn are_same_as(&self, other: &Self) -> bool {
        let is_shared = |own| other.granted.iter().any(|theirs| Arc::ptr_eq(own, theirs));
        self.granted.len() == other.granted.len() && self.granted.iter().all(is_shared)
    }
}

pub fn is_same_upstream(old: &config::Upstream, new: &config::Upstream) -> bool {
    // Names every field, so that a new one cannot be forgotten.
    let config::Upstream {
        name,
        place: _,
        url,
        headers,
        signing_keys,
        secrets,
        rate,
        max_response,
        connect_timeout,
        patience,
        version,
        tls: config::Tls { roots, identity },
    } = new;
    *name == old.name
        && *url == old.url
        && *headers == old.headers
        && *signing_keys == old.signing_keys
        && secrets.iter().all(|secret| old.secrets.contains(secret))
        && *rate == old.rate
        && *max_response == old.max_response
        && *connect_timeout == old.connect_timeout
        && *patience == old.patience
        && *version == old.version
        && roots.roots == old.tls.roots.roots
        && identity.as_ref().map(|own| &own.cert) == old.tls.identity.as_ref().map(|own| &own.cert)
}
