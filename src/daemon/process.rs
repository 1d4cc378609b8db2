//! The daemon as a process: its lock, its limits and its memory.

use std::{
    fs::{File, TryLockError},
    io,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::home::Home;

/// Each call in flight and each waiting command takes one. macOS refuses more than this.
const DESCRIPTORS: u64 = 10_240;

/// Takes the lock, which the system gives back however the process ends. None if another daemon has it.
pub fn claim(home: &Home, detached: bool) -> io::Result<Option<File>> {
    if detached {
        // So that a Ctrl-C or a hang-up meant for the command that started it passes it by.
        rustix::process::setsid().ok();
    }
    home.make_private()?;
    let lock = File::options().append(true).create(true).open(home.lock())?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < DESCRIPTORS) {
        let current = Some(maximum.map_or(DESCRIPTORS, |maximum| maximum.min(DESCRIPTORS)));
        setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
    }
    Ok(Some(lock))
}

/// Closes stderr, on which the command that started the daemon is waiting.
pub fn report_ready() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/null")?)?)
}

/// glibc would keep all that the daemon's busiest moment needed, for as long as it runs.
pub fn give_back_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "there is no safe call for it")]
    // SAFETY: it takes no pointer, and may be called from any thread at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}
