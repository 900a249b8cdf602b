//! The secure listeners, and throw-away credentials for them.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::java::keytool;
use crate::{output_of, property};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Plaintext,
    Tls,
    /// TLS that refuses clients without the certificate in [`Credentials::client_keystore`].
    MutualTls,
    /// PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512, over TLS.
    Sasl,
}

impl Listener {
    pub(crate) const SECURE: [Self; 3] = [Self::Tls, Self::MutualTls, Self::Sasl];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Plaintext => "PLAINTEXT",
            Self::Tls => "TLS",
            Self::MutualTls => "MTLS",
            Self::Sasl => "SASL",
        }
    }

    pub(crate) fn protocol(self) -> &'static str {
        match self {
            Self::Plaintext => "PLAINTEXT",
            Self::Tls | Self::MutualTls => "SSL",
            Self::Sasl => "SASL_SSL",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Credentials {
    /// PEM and self-signed: what a client trusts.
    pub broker_certificate: PathBuf,
    /// PEM and self-signed: what the mutual TLS listener trusts.
    pub client_certificate: PathBuf,
    /// PKCS #12, holding the client's certificate and key.
    pub client_keystore: PathBuf,
    pub username: String,
    /// For every SASL mechanism, and for the keystores.
    pub password: String,
    broker_keystore: PathBuf,
}

impl Credentials {
    pub(crate) fn generate(folder: &Path) -> Result<Self> {
        let password: String = std::iter::repeat_with(fastrand::alphanumeric)
            .take(20)
            .collect();
        let (broker_keystore, broker_certificate) = self_signed(folder, "broker", &password)?;
        let (client_keystore, client_certificate) = self_signed(folder, "client", &password)?;
        Ok(Self {
            broker_certificate,
            client_certificate,
            client_keystore,
            username: "mill".into(),
            password,
            broker_keystore,
        })
    }

    pub(crate) fn broker_properties(&self) -> Vec<(String, String)> {
        let Self {
            username, password, ..
        } = self;
        let plain = format!(
            "org.apache.kafka.common.security.plain.PlainLoginModule required \
             user_{username}=\"{password}\";"
        );
        let scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;";
        vec![
            property("ssl.keystore.type", "PKCS12"),
            property("ssl.keystore.location", self.broker_keystore.display()),
            property("ssl.keystore.password", password),
            property("ssl.truststore.type", "PEM"),
            property("ssl.truststore.location", self.client_certificate.display()),
            property("listener.name.mtls.ssl.client.auth", "required"),
            property(
                "sasl.enabled.mechanisms",
                "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            ),
            property("listener.name.sasl.plain.sasl.jaas.config", plain),
            property("listener.name.sasl.scram-sha-256.sasl.jaas.config", scram),
            property("listener.name.sasl.scram-sha-512.sasl.jaas.config", scram),
        ]
    }

    /// SCRAM users live in the cluster's metadata, so they are added when it is formatted.
    pub(crate) fn format_arguments(&self) -> Vec<String> {
        let user = format!("[name={},password={}]", self.username, self.password);
        ["SCRAM-SHA-256", "SCRAM-SHA-512"]
            .iter()
            .flat_map(|mechanism| ["--add-scram".into(), format!("{mechanism}={user}")])
            .collect()
    }
}

/// Returns the keystore and the certificate.
fn self_signed(folder: &Path, name: &str, password: &str) -> Result<(PathBuf, PathBuf)> {
    let keystore = folder.join(format!("{name}.p12"));
    let certificate = folder.join(format!("{name}.pem"));
    let on_keystore = |action| {
        let mut command = keytool()?;
        command.args([action, "-alias", name, "-storepass", password]);
        command.arg("-keystore").arg(&keystore);
        anyhow::Ok(command)
    };
    output_of(
        on_keystore("-genkeypair")?
            .args(["-storetype", "PKCS12", "-keyalg", "EC", "-validity", "7"])
            .args(["-dname", &format!("CN={name}"), "-ext", "SAN=ip:127.0.0.1"]),
    )?;
    output_of(
        on_keystore("-exportcert")?
            .args(["-rfc", "-file"])
            .arg(&certificate),
    )?;
    Ok((keystore, certificate))
}
