//! TLS, HTTP/2 and proxies.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;

use http::Version;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use crate::support::*;

/// wasmill takes no proxy for a loopback address. This is none, yet it too means this machine.
const PROXIED_HOST: &str = "0.0.0.0";
const PROXY_LOGIN: &str = "mill:proxy-pass";
const PROXY_AUTHORIZATION: &str = "Basic bWlsbDpwcm94eS1wYXNz";

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let name = &mut params.distinguished_name;
        name.push(DnType::CommonName, unique_name());
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, host: &str) -> (rcgen::Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        let params = CertificateParams::new([host.to_owned()]).unwrap();
        (params.signed_by(&key, &self.0).unwrap(), key)
    }

    fn server(&self, host: &str, wants_client_certificate: bool) -> Mock {
        let provider = Arc::new(wasmill::config::crypto_provider());
        let verifier = if wants_client_certificate {
            let mut roots = RootCertStore::empty();
            roots.add(self.0.der().clone()).unwrap();
            let builder =
                WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
            builder.build().unwrap()
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let (certificate, key) = self.issue(host);
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let mut tls = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.into()], key)
            .unwrap();
        tls.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        Mock::with_tls(Some(Arc::new(tls).into()), |_| Reply::new(200, "ok"))
    }

    /// A run of one request, in which the upstream trusts this authority.
    fn trusted_by(&self, config: Config) -> Invocation {
        one_request(&config.upstream("api", "ca", "ca.pem")).file("ca.pem", self.0.pem())
    }
}

fn one_request(config: &Config) -> Invocation {
    let request = json!({"method": "POST", "url": "http://api/a", "body": "hi"});
    let blank = |command: Invocation, name| command.env(name, "");
    let inherited = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
    let command = inherited.into_iter().fold(local(config), blank);
    command.records(&[requesting("a", request)])
}

#[track_caller]
fn assert_answered(command: Invocation) {
    let outcome = Outcome::of_local(command);
    assert_eq!(only(outcome.clean_outputs()).json()["body"], "ok");
}

#[track_caller]
fn assert_waits_because(command: Invocation, cause: &str) {
    let mill = command.start();
    mill.wait_until("the breaker", || mill.stderr().contains("breaker opened"));
    mill.assert_says(cause);
    assert!(mill.printed().is_empty());
}

fn proxied(mock: &Mock) -> Config {
    let url = mock.url("/v1").replace("127.0.0.1", PROXIED_HOST);
    calling(mock, probe()).upstream("api", "url", url)
}

/// Accepts one `CONNECT`, reports its head, and joins it to `target` whatever it asked for.
fn tunnel_to(target: SocketAddr) -> (SocketAddr, mpsc::Receiver<Vec<String>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (report, heads)) = (listener.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || {
        let (mut client, _) = listener.accept()?;
        let lines = BufReader::new(&client).lines().map_while(Result::ok);
        let head = lines.take_while(|line| !line.is_empty()).collect();
        report.send(head).ok();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        let mut server = TcpStream::connect(target)?;
        let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut from, &mut to));
        io::copy(&mut client, &mut server)
    });
    (address, heads)
}

through_both_interfaces!(tls_with_a_custom_ca_negotiates_http_2);
fn tls_with_a_custom_ca_negotiates_http_2(interface: Interface) {
    let authority = Authority::new();
    let mock = authority.server("127.0.0.1", false);
    assert_answered(authority.trusted_by(calling(&mock, interface())));

    let requests = mock.requests();
    let sent = only(&requests);
    assert_eq!((sent.version, &*sent.body), (Version::HTTP_2, &b"hi"[..]));
    assert_eq!(sent.target, mock.url("/v1/a"));
}

#[test]
fn tls_can_be_held_to_http_1_and_can_trust_the_systems_roots() {
    let authority = Authority::new();
    let mock = authority.server("127.0.0.1", false);
    let config = calling(&mock, probe()).upstream("api", "http_version", "1.1");
    let command = one_request(&config).file("roots.pem", authority.0.pem());
    assert_answered(command.env("SSL_CERT_FILE", "roots.pem"));
    assert_eq!(only(&mock.requests()).version, Version::HTTP_11);
}

#[test]
fn a_server_of_another_authority_or_name_is_sent_nothing() {
    let authority = Authority::new();
    let stranger = Authority::new().server("127.0.0.1", false);
    let misnamed = authority.server("localhost", false);
    for (mock, cause) in [
        (stranger, "UnknownIssuer"),
        (misnamed, "not valid for name"),
    ] {
        assert_waits_because(authority.trusted_by(calling(&mock, probe())), cause);
        assert_eq!(mock.count(), 0);
    }
}

#[test]
fn a_client_certificate_is_shown_to_a_server_that_asks() {
    let authority = Authority::new();
    let mock = authority.server("127.0.0.1", true);
    let once = calling(&mock, probe().set("retry.attempts", 1));
    let anonymous = Outcome::of_local(authority.trusted_by(once));
    assert_eq!((anonymous.dead_letters.len(), mock.count()), (1, 0));

    let (certificate, key) = authority.issue("mill");
    let config = calling(&mock, probe())
        .upstream("api", "client_cert", "me.pem")
        .upstream("api", "client_key", "me.pem");
    let command = authority.trusted_by(config);
    assert_answered(command.file("me.pem", certificate.pem() + &key.serialize_pem()));
}

#[test]
fn http_2_carries_hundreds_of_requests_at_once_on_a_few_connections() {
    let mock = Mock::new(|_| Reply::status(200).after(Duration::from_secs(3600)));
    let config = calling(&mock, deliverer().set("timeout", "1h"))
        .upstream("api", "http_version", "2")
        .runtime("workers", 1);
    let mill = local(&config).records(&round_robin(450, 1)).start();
    mill.wait_until("450 open requests", || mock.count() == 450);

    let requests = mock.requests();
    assert!(requests.iter().all(|r| r.version == Version::HTTP_2));
    let connections = requests.iter().map(|request| request.connection);
    assert_eq!(
        std::collections::HashSet::<_>::from_iter(connections).len(),
        5
    );
}

#[test]
fn https_goes_through_a_tunnel_that_the_proxy_cannot_read() {
    let authority = Authority::new();
    let mock = authority.server(PROXIED_HOST, false);
    let (proxy, heads) = tunnel_to(mock.address);
    let command = authority.trusted_by(proxied(&mock));
    assert_answered(command.env("HTTPS_PROXY", format!("http://{PROXY_LOGIN}@{proxy}")));

    let (head, port) = (heads.try_recv().unwrap(), mock.address.port());
    assert_eq!(head[0], format!("CONNECT {PROXIED_HOST}:{port} HTTP/1.1"));
    assert!(head.iter().any(|line| line.ends_with(PROXY_AUTHORIZATION)));
    assert_eq!(only(&mock.requests()).header("proxy-authorization"), "");
}

#[test]
fn http_goes_to_the_proxy_whose_login_no_plugin_sees() {
    let mock = Mock::ok();
    let proxy = Mock::new(|request| Reply::new(200, request.header("proxy-authorization")));
    let variable = format!("http://{PROXY_LOGIN}@{}", proxy.address);
    let outcome = Outcome::of_local(one_request(&proxied(&mock)).env("HTTP_PROXY", variable));

    let (requests, port) = (proxy.requests(), mock.address.port());
    let sent = only(&requests);
    assert_eq!(sent.target, format!("http://{PROXIED_HOST}:{port}/v1/a"));
    assert_eq!(sent.header("proxy-authorization"), PROXY_AUTHORIZATION);
    let seen = only(outcome.clean_outputs()).json();
    assert_eq!(seen["body"], format!("Basic {}", "*".repeat(20)));
    assert_eq!(mock.count(), 0);
}

#[test]
fn loopback_and_the_hosts_in_no_proxy_are_called_directly() {
    let (mock, proxy) = (Mock::ok(), Mock::ok());
    let with_proxy = |config| one_request(&config).env("HTTP_PROXY", proxy.url(""));
    assert_answered(with_proxy(calling(&mock, probe())));
    assert_answered(with_proxy(proxied(&mock)).env("NO_PROXY", PROXIED_HOST));
    assert_eq!((mock.count(), proxy.count()), (2, 0));
}

#[test]
fn a_socks_proxy_is_refused_rather_than_passed_by() {
    let mock = Mock::ok();
    let socks = format!("socks5://{}", closed_address());
    let command = one_request(&proxied(&mock)).env("HTTP_PROXY", socks);
    let mill = command.exits_with(2);
    mill.assert_says("does not use SOCKS proxies");
    assert_eq!(mock.count(), 0);
}
