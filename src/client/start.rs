//! Starting a daemon.

use std::{
    fs::{File, TryLockError},
    io,
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use tokio::{io::AsyncReadExt, process::Command, time::timeout};

use crate::{
    home::{self, Home},
    protocol::Error,
};

/// How long a daemon has to come up. It covers the time that one takes to leave.
pub const PATIENCE: Duration = Duration::from_secs(60);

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
            let stuck = |_| io::Error::other(format!("it is not ready after {} s", PATIENCE.as_secs()));
            let read = timeout(PATIENCE, stderr.read_to_string(&mut complaint)).await;
            read.map_err(stuck).flatten().map_err(|error| failed(&error))?;
        }
        match complaint.trim() {
            "" => Ok(self.is_locked()),
            complaint => Err(Error::failed(complaint.trim_start_matches("error: "))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_daemon_that_never_gets_ready_is_reported() {
        let folder = tempfile::tempdir().unwrap();
        // Written by another process: a file that this one has had open may be busy in a fork.
        let write = r"printf '#!/bin/sh\nwhile test -f $0; do sleep 1; done' > stuck; chmod +x stuck";
        std::process::Command::new("sh").args(["-c", write]).current_dir(&folder).status().unwrap();
        let starter = Starter { home: Home::at(folder.path().into()), program: Ok(folder.path().join("stuck")) };
        assert!(starter.start().await.unwrap_err().message.ends_with("not ready after 60 s"));
    }
}
