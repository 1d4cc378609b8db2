//! A child process and all that it starts, which can't outlive their owner.

use std::{io, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::{
    process::{Child, Command},
    time::{Instant, sleep},
};

/// Leads the process group, and kills it once its input closes. The kernel closes that even after `kill -9`.
const WARDEN: &str = "trap '' HUP INT QUIT TERM; read _; kill -s KILL 0";
/// A dead process stays in its group until it is reaped, which the first process of a container may never do.
const REAPING_TIME: Duration = Duration::from_secs(1);

/// Dropping it ends every process in it, without waiting.
pub struct ProcessTree {
    pub child: Child,
    warden: Child,
    group: Pid,
}

impl ProcessTree {
    pub fn spawn(command: std::process::Command) -> io::Result<Self> {
        let mut warden = Command::new("/bin/sh");
        warden.args(["-c", WARDEN]).env_clear().current_dir("/").process_group(0);
        let warden = warden.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = warden.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound)?;
        let child = Command::from(command).process_group(group.as_raw_pid()).kill_on_drop(true).spawn()?;
        Ok(Self { child, warden, group })
    }

    /// Returns once they have all gone.
    pub async fn end(mut self) {
        // Each of these fails only if there is nothing left to end. The warden is not reaped yet, so the id is ours.
        kill_process_group(self.group, Signal::KILL).ok();
        self.child.kill().await.ok();
        self.warden.wait().await.ok();
        let deadline = Instant::now() + REAPING_TIME;
        while test_kill_process_group(self.group).is_ok() && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
    }
}
