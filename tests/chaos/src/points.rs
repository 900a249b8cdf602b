//! A service on loopback that gives points for `POST /SESSION/SEQ`, once for each idempotency key.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use parking_lot::Mutex;

/// One request in so many is served, and then cut before its answer.
const CUT_EVERY: usize = 1_000;

pub struct Points {
    pub address: String,
    pub ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
pub struct Ledger {
    /// The key of each order that has its points, by session and `seq`.
    pub awarded: BTreeMap<(usize, usize), Option<String>>,
    pub awarded_again: usize,
    pub out_of_order: usize,
    pub requests: usize,
}

impl Points {
    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let points = Self {
            address: listener.local_addr()?.to_string(),
            ledger: Arc::default(),
        };
        let ledger = Arc::downgrade(&points.ledger);
        thread::spawn(move || {
            while let (Ok((stream, _)), Some(ledger)) = (listener.accept(), ledger.upgrade()) {
                thread::spawn(move || serve(&stream, &ledger));
            }
        });
        Ok(points)
    }
}

fn serve(mut stream: &TcpStream, ledger: &Mutex<Ledger>) -> Result<()> {
    let mut lines = BufReader::new(stream).lines();
    while let Some(first) = lines.next().transpose()? {
        let path = first
            .split(' ')
            .nth(1)
            .and_then(|path| path[1..].split_once('/'));
        let (session, seq) = path.context("not a request")?;
        let mut key = None;
        loop {
            match lines
                .next()
                .context("the request ends early")??
                .split_once(": ")
            {
                Some(("idempotency-key", value)) => key = Some(value.to_owned()),
                Some(_) => {}
                None => break,
            }
        }
        if ledger
            .lock()
            .award(session.parse()?, seq.parse()?, key)
            .is_multiple_of(CUT_EVERY)
        {
            break;
        }
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n")?;
    }
    Ok(())
}

impl Ledger {
    /// Returns the number of the request.
    fn award(&mut self, session: usize, seq: usize, key: Option<String>) -> usize {
        match self.awarded.get(&(session, seq)) {
            Some(known) => self.awarded_again += usize::from(key.is_none() || *known != key),
            None => {
                let mut later = self.awarded.range((session, seq)..(session + 1, 0));
                self.out_of_order += usize::from(later.next().is_some());
                self.awarded.insert((session, seq), key);
            }
        }
        self.requests += 1;
        self.requests
    }
}
