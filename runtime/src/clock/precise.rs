//! Short waits on the kernel's own timers. Each holds a file descriptor while it lasts.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, ptr};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Semaphore;

const LONGEST: Duration = Duration::from_millis(3);

/// However many sessions wait, they must not use up the descriptors.
static TIMERS: Semaphore = Semaphore::const_new(32);

/// A timer that is set to zero never fires.
pub fn suits(wait: Duration) -> bool {
    !wait.is_zero() && wait <= LONGEST
}

/// Fails at once if no timer can be had.
pub async fn sleep(wait: Duration) -> io::Result<()> {
    let _permit = TIMERS.try_acquire().map_err(io::Error::other)?;
    let timer = start_timer(wait)?;
    // SAFETY: an `OwnedFd` keeps one descriptor open until it is dropped.
    let timer = unsafe { AsyncFd::register_with_interest(timer, Interest::READABLE) }?;
    timer.readable().await.map(drop)
}

fn start_timer(wait: Duration) -> io::Result<OwnedFd> {
    let check = |result| match result {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result),
    };
    let nanos = |tv_nsec| libc::timespec { tv_sec: 0, tv_nsec };
    let once = libc::itimerspec {
        it_interval: nanos(0),
        it_value: nanos(wait.subsec_nanos().into()),
    };
    // SAFETY: the descriptor is new, and so ours alone. The old setting is optional.
    unsafe {
        let timer = check(libc::timerfd_create(
            libc::CLOCK_MONOTONIC,
            libc::TFD_CLOEXEC,
        ))?;
        let timer = OwnedFd::from_raw_fd(timer);
        check(libc::timerfd_settime(
            timer.as_raw_fd(),
            0,
            &once,
            ptr::null_mut(),
        ))?;
        Ok(timer)
    }
}
