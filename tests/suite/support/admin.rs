//! Asks wasmill's own HTTP servers, with no client between that would mend a request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::{Config, DEADLINE, Invocation, Job, Mill};

/// The port is the system's choice, and the log gives it.
pub const WITH_ADMIN: [&str; 2] = ["--admin", "127.0.0.1:0"];

pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

/// `line` is the method and the path. A `host` among the headers takes the place of the address.
pub fn ask(address: &str, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    let host = headers
        .iter()
        .all(|(name, _)| *name != "host")
        .then_some(("host", address));
    let headers: String = headers
        .iter()
        .copied()
        .chain(host)
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    // A server may answer and close before it has read all of a body that it refuses.
    drop(
        stream.write_all(
            format!(
                "{line} HTTP/1.1\r\n{headers}content-length: {}\r\n\r\n{body}",
                body.len()
            )
            .as_bytes(),
        ),
    );

    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        assert!(
            reader.read_line(&mut head).unwrap() > 0,
            "the answer ends early: {head}"
        );
    }
    let head = head.to_lowercase();
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = String::new();
    reader
        .take(length.unwrap_or(0))
        .read_to_string(&mut body)
        .unwrap();
    Answer {
        status: head[9..12].parse().unwrap(),
        head,
        body,
    }
}

impl Answer {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Mill {
    /// The address in the log's line `the WHAT is at http://ADDRESS/`.
    #[track_caller]
    pub fn address_of(&self, what: &str) -> String {
        let start = format!("the {what} is at http://");
        self.wait_until(&start, || self.stderr().contains(&start));
        let log = self.stderr();
        log.split_once(&start)
            .unwrap()
            .1
            .split_once('/')
            .unwrap()
            .0
            .replace("0.0.0.0", "127.0.0.1")
    }

    pub fn admin(&self) -> String {
        self.address_of("admin page")
    }

    pub fn get(&self, path: &str) -> Answer {
        ask(&self.admin(), &format!("GET {path}"), &[], "")
    }

    /// Of the first pipeline.
    pub fn status(&self) -> Value {
        self.get("/api/status").json()["pipelines"][0].take()
    }

    /// The sum of the series whose lines begin so. `None` if there are none.
    pub fn metric(&self, start: &str) -> Option<f64> {
        let text = self.get("/metrics").body;
        let lines = text
            .lines()
            .filter(|line| line.starts_with(&format!("wasmill_{start}")));
        lines
            .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
            .reduce(|sum, value: f64| sum + value)
    }

    #[track_caller]
    pub fn wait_for_metric(&self, start: &str, value: f64) {
        self.wait_until(&format!("{start} to be {value}"), || {
            self.metric(start) == Some(value)
        });
    }
}

impl Job {
    pub fn start_with_admin(&self, config: &Config) -> Mill {
        self.command("run", config).args(WITH_ADMIN).start()
    }

    /// `arguments` begin with the subcommand's own, as in `list --stage a`.
    pub fn dlq(&self, config: &Config, arguments: &str) -> Invocation {
        let mut words = arguments.split(' ');
        self.command(&format!("dlq {}", words.next().unwrap()), config)
            .args(words)
    }

    #[track_caller]
    pub fn listed(&self, config: &Config, arguments: &str) -> Vec<Value> {
        let stdout = self.dlq(config, arguments).exits_with(0).stdout();
        stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}
