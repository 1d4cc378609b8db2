//! Starting a daemon.

use std::{
    fs::{File, TryLockError},
    io,
    path::PathBuf,
    process::Stdio,
};

use tokio::{io::AsyncReadExt, process::Command};

use crate::{
    home::{self, Home},
    protocol::Error,
};

pub struct Starter {
    home: Home,
    /// Found at once: after an upgrade has replaced the file, the system no longer gives its path.
    program: io::Result<PathBuf>,
}

impl Starter {
    pub fn new(home: Home) -> Self {
        Self { home, program: std::env::current_exe() }
    }

    /// Whether a daemon is there, even one that is still starting or already leaving.
    pub fn is_locked(&self) -> bool {
        File::open(self.home.lock()).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// True once a new daemon is listening; false if another holds the lock, or the new one was killed.
    pub async fn start(&self) -> Result<bool, Error> {
        if self.is_locked() {
            return Ok(false);
        }
        let failed = |error: &io::Error| Error::failed(format!("the daemon could not be started: {error}"));
        // A daemon that kept a pipe or a lock of the caller's would hold up a CI step or a script for its whole life.
        close_fds::set_fds_cloexec(3, &[]);
        let mut command = Command::new(self.program.as_ref().map_err(failed)?);
        command.args(["daemon", "run", "--detached"]).current_dir("/");
        command.env_clear().env(home::VARIABLE, self.home.state());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut daemon = command.spawn().map_err(|error| failed(&error))?;

        // It closes its stderr when it is ready, or says there why it can't be.
        let mut complaint = String::new();
        if let Some(mut stderr) = daemon.stderr.take() {
            stderr.read_to_string(&mut complaint).await.map_err(|error| failed(&error))?;
        }
        match complaint.trim() {
            "" => Ok(self.is_locked()),
            complaint => Err(Error::failed(complaint.trim_start_matches("error: "))),
        }
    }
}
