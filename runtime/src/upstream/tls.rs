//! Whom an upstream's connections trust, and how they prove who is calling.

use std::sync::{Arc, LazyLock};

use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, RootCertStore};

use crate::config::{HttpVersion, Tls, Upstream, crypto_provider};

/// Read only if some connection needs them. `SSL_CERT_FILE` and `SSL_CERT_DIR` replace them.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

pub struct Settings {
    pub for_upstream: Arc<ClientConfig>,
    /// Offers no HTTP/2 and no client certificate.
    pub for_proxy: Arc<ClientConfig>,
}

pub fn client(tls: &Tls, is_used: bool) -> Result<ClientConfig, String> {
    let mut roots = tls.roots.clone();
    if is_used {
        roots.extend(SYSTEM_ROOTS.roots.iter().cloned());
        if roots.is_empty() {
            return Err("this system has no root certificates".to_owned());
        }
    }
    let builder = ClientConfig::builder_with_provider(crypto_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .with_root_certificates(roots);
    Ok(match tls.identity.clone() {
        Some(key) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key))),
        None => builder.with_no_client_auth(),
    })
}

pub fn settings(upstream: &Upstream, is_used: bool) -> Result<Settings, String> {
    let anonymous = Tls {
        identity: None,
        ..upstream.tls.clone()
    };
    let (for_proxy, mut for_upstream) = (
        client(&anonymous, is_used)?,
        client(&upstream.tls, is_used)?,
    );
    let protocols: &[&str] = match upstream.version {
        HttpVersion::Negotiated => &["h2", "http/1.1"],
        HttpVersion::One => &["http/1.1"],
        HttpVersion::Two => &["h2"],
    };
    for_upstream.alpn_protocols = protocols.iter().map(|&name| name.into()).collect();
    Ok(Settings {
        for_upstream: for_upstream.into(),
        for_proxy: for_proxy.into(),
    })
}
