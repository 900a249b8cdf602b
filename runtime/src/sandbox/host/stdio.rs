//! A plugin's stdout and stderr, held until its call ends and within one limit with its log.

use std::io;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use bytes::Bytes;
use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use super::Denied;
use crate::limits;

#[derive(Clone, Default)]
pub struct Transcript(Arc<Written>);

#[derive(Default)]
struct Written {
    charged: AtomicUsize,
    printed: Mutex<Vec<u8>>,
}

impl Transcript {
    pub fn charge(&self, bytes: usize) -> Result<(), Denied> {
        if self.0.charged.fetch_add(bytes, Relaxed) + bytes <= limits::CALL_LOG_BYTES {
            return Ok(());
        }
        let limit = ByteSize(limits::CALL_LOG_BYTES as u64);
        Err(Denied(format!(
            "it logged or printed more than the limit of {limit} in one call"
        )))
    }

    /// Takes what was printed, and renews the allowance. `None` after a silent call.
    pub fn end(&self) -> Option<Vec<u8>> {
        (self.0.charged.load(Relaxed) > 0).then(|| {
            self.0.charged.store(0, Relaxed);
            mem::take(&mut *self.0.printed.lock())
        })
    }

    pub fn print(&self, bytes: &[u8]) -> Result<(), Denied> {
        let lines = bytes.split_inclusive(|byte| *byte == b'\n');
        let cost = |line: &[u8]| {
            line.len().max(if line.ends_with(b"\n") {
                limits::LOG_LINE_MIN_BYTES
            } else {
                0
            })
        };
        self.charge(lines.map(cost).sum())?;
        self.0.printed.lock().extend_from_slice(bytes);
        Ok(())
    }
}

impl IsTerminal for Transcript {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Transcript {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Transcript {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.print(&bytes)
            .map_err(|denied| StreamError::Trap(denied.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 * limits::KIB)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Transcript {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Transcript {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(
            self.print(bytes)
                .map(|()| bytes.len())
                .map_err(io::Error::other),
        )
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
