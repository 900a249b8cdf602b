//! Stands between a broker and its clients, so that their connections can be cut.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;

const PRODUCE: [u8; 2] = [0, 0];
/// Lets some through between two cuts, so that these meet all steps of a transaction.
const CUT_SPACING: u64 = 3;

/// The connections of all of a cluster's proxies.
#[derive(Default)]
pub struct Network {
    clients: Mutex<HashMap<u64, TcpStream>>,
    connections: AtomicU64,
    sends: AtomicU64,
    cuts_due: AtomicU64,
    cut_sends: AtomicU64,
}

impl Network {
    pub fn cut_connections(&self) {
        for client in self.clients().values() {
            drop(client.shutdown(Shutdown::Both));
        }
    }

    /// So many of the next produce requests end their connections: by turns before the broker has
    /// the request, and before its answer gets back.
    pub fn cut_next_sends(&self, count: u64) {
        self.cuts_due.store(count, Relaxed);
    }

    pub fn cut_sends(&self) -> u64 {
        self.cut_sends.load(Relaxed)
    }

    pub(crate) fn forward(self: &Arc<Self>, from_port: u16, to_port: u16) -> io::Result<()> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, from_port))?;
        let network = Arc::downgrade(self);
        thread::spawn(move || {
            while let (Ok((client, _)), Some(network)) =
                (listener.accept(), Weak::upgrade(&network))
            {
                thread::spawn(move || {
                    let id = network.connections.fetch_add(1, Relaxed);
                    drop(network.relay(id, &client, to_port));
                    drop(client.shutdown(Shutdown::Both));
                    network.clients().remove(&id);
                });
            }
        });
        Ok(())
    }

    fn relay(&self, id: u64, client: &TcpStream, port: u16) -> io::Result<()> {
        let broker = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        self.clients().insert(id, client.try_clone()?);
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        let (answers, mut back) = (broker.try_clone()?, client.try_clone()?);
        thread::spawn(move || {
            drop(io::copy(
                &mut BufReader::with_capacity(1 << 18, answers),
                &mut back,
            ));
            drop(back.shutdown(Shutdown::Both));
        });
        let ended = self.pass_requests(client, &broker);
        drop(broker.shutdown(Shutdown::Write));
        ended
    }

    fn pass_requests(&self, client: &TcpStream, mut broker: &TcpStream) -> io::Result<()> {
        let (mut requests, mut frame) = (BufReader::new(client), Vec::new());
        loop {
            let mut length = [0; 4];
            requests.read_exact(&mut length)?;
            frame.clear();
            frame.extend(length);
            requests
                .by_ref()
                .take(u32::from_be_bytes(length).into())
                .read_to_end(&mut frame)?;
            if frame[4..].starts_with(&PRODUCE)
                && self.sends.fetch_add(1, Relaxed).is_multiple_of(CUT_SPACING)
                && self
                    .cuts_due
                    .try_update(Relaxed, Relaxed, |due| due.checked_sub(1))
                    .is_ok()
            {
                client.shutdown(Shutdown::Both)?;
                let arrives = self.cut_sends.fetch_add(1, Relaxed).is_multiple_of(2);
                return if arrives {
                    broker.write_all(&frame)
                } else {
                    Ok(())
                };
            }
            broker.write_all(&frame)?;
        }
    }

    fn clients(&self) -> MutexGuard<'_, HashMap<u64, TcpStream>> {
        self.clients.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
