//! A child process and all that it starts, which can't outlive their owner.

use std::{collections::HashSet, io, process::Stdio, time::Duration};

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::{
    process::{Child, Command},
    task::spawn_blocking,
    time::{Instant, sleep},
};

use super::usage::Family;

/// Leads the process group, and kills it once its input closes. The kernel closes that even after `kill -9`.
const WARDEN: &str = "trap '' HUP INT QUIT TERM; read _; kill -s KILL 0";
/// A dead process stays in its group until it is reaped, which the first process of a container may never do.
const REAPING_TIME: Duration = Duration::from_secs(1);

/// Dropping it ends every process in it, without waiting.
pub struct ProcessTree {
    pub child: Child,
    /// The id of `child`.
    pub(super) root: Pid,
    warden: Child,
    group: Pid,
}

impl ProcessTree {
    pub fn spawn(command: std::process::Command) -> io::Result<Self> {
        Self::start(command, false)
    }

    /// For a shell, which reaps any child. It adopts the orphans below it, so that all stay its descendants.
    pub(super) fn spawn_adopting(command: std::process::Command) -> io::Result<Self> {
        Self::start(command, true)
    }

    fn start(command: std::process::Command, adopts: bool) -> io::Result<Self> {
        let mut warden = Command::new("/bin/sh");
        warden.args(["-c", WARDEN]).env_clear().current_dir("/").process_group(0);
        let warden = warden.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = pid_of(&warden)?;
        let mut command = Command::from(command);
        prepare(&mut command, adopts);
        let child = command.process_group(group.as_raw_pid()).kill_on_drop(true).spawn()?;
        Ok(Self { root: pid_of(&child)?, child, warden, group })
    }

    /// Returns once they have all gone.
    pub async fn end(mut self) {
        if self.child.id().is_some() {
            self.kill_descendants().await;
        }
        // Each of these fails only if there is nothing left to end. The warden is not reaped yet, so the id is ours.
        kill_process_group(self.group, Signal::KILL).ok();
        self.child.kill().await.ok();
        self.warden.wait().await.ok();
        let deadline = Instant::now() + REAPING_TIME;
        while test_kill_process_group(self.group).is_ok() && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
    }

    /// Reaches those that have left the group. They can be found only while the root lives, so it is frozen.
    async fn kill_descendants(&self) {
        let (root, warden) = (self.root, self.group);
        kill_process_group(self.group, Signal::STOP).ok();
        kill_process(warden, Signal::CONT).ok();
        let kill_all = move || {
            let (mut family, mut seen) = (Family::of(root), HashSet::from([root, warden]));
            let deadline = std::time::Instant::now() + REAPING_TIME;
            loop {
                family.refresh();
                let new = family.pids().filter(|pid| seen.insert(*pid));
                let killed = new.filter(|pid| kill_process(*pid, Signal::KILL).is_ok()).count();
                if killed == 0 || std::time::Instant::now() > deadline {
                    return;
                }
            }
        };
        spawn_blocking(kill_all).await.ok();
    }
}

fn pid_of(child: &Child) -> io::Result<Pid> {
    child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound.into())
}

/// Makes the process, and all that it starts, the kernel's first choice when memory runs out.
#[cfg(target_os = "linux")]
fn prepare(command: &mut Command, adopts: bool) {
    use rustix::{
        fs::{Mode, OFlags, open},
        process::{getpid, set_child_subreaper},
    };

    // A system that refuses either of these can still run the command.
    let in_child = move || {
        let score = open(c"/proc/self/oom_score_adj", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty());
        score.and_then(|file| rustix::io::write(file, b"1000")).ok();
        if adopts {
            set_child_subreaper(Some(getpid())).ok();
        }
        Ok(())
    };
    // SAFETY: between fork and exec this only makes system calls that are async-signal-safe, and allocates nothing.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(in_child)
    };
}

#[cfg(not(target_os = "linux"))]
fn prepare(_command: &mut Command, _adopts: bool) {}
