//! When to reload: on SIGHUP or on a save, once the files have come to rest.
//!
//! It polls the few files of a config. Unlike notifications, that works the same through symbolic
//! links, replaced folders, bind mounts and network file systems.

use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::sleep;

use crate::config::{Files, Place, Problems};

const POLL_INTERVAL: Duration = Duration::from_millis(150);

pub struct Triggers {
    hangup: Signal,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Signal,
    Save,
}

impl Triggers {
    /// From now on SIGHUP does not end the process.
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
        })
    }

    pub(super) async fn next(&mut self, watched: Option<&Files>) -> Trigger {
        let saved = async {
            while !watched.is_some_and(Files::have_changed) {
                sleep(POLL_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            _ = self.hangup.recv() => Trigger::Signal,
            () = saved, if watched.is_some() => Trigger::Save,
        }
    }
}

/// A file that has become empty was most likely cut short, although it may well be valid.
pub fn refuse_emptied(before: &Files, now: &Files) -> Result<(), Problems> {
    let bytes = |files: &Files, path: &Path| Some(files.0.get(path)?.as_ref()?.bytes);
    let is_emptied = |path: &Path| bytes(now, path) == Some(0) && bytes(before, path) > Some(0);
    let Some(path) = now.0.keys().find(|path| is_emptied(path)) else {
        return Ok(());
    };
    let help = "write it again, or send SIGHUP if it is meant to be empty";
    Err(Place::whole_file(path)
        .problem("the file has become empty", help)
        .into())
}

/// Whether a program has the file open for writing. Half of a config can be a valid config.
///
/// Linux tells by refusing a read lease, if the file is this user's or the user is root.
#[cfg(target_os = "linux")]
pub fn is_being_written(path: &Path) -> bool {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;
    /// The libc crate lacks it on some targets.
    const F_SETSIG: libc::c_int = 10;

    let Ok(file) = std::fs::File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(path)
    else {
        return false;
    };
    // SAFETY: the descriptor is open, and neither call takes a pointer. Closing it ends the lease.
    // A writer that comes before then raises SIGURG, which is ignored, in place of a fatal SIGIO.
    let refused = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) != 0
    };
    refused && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
}

#[cfg(not(target_os = "linux"))]
pub fn is_being_written(_: &Path) -> bool {
    false
}
