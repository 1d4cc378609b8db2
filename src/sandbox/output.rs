//! Runs a command to its end, within limits on time, output and what it uses of the machine.

use std::{
    fmt, io,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncReadExt},
    net::unix::pipe,
    time::{sleep, timeout},
};

use super::{Limits, ProcessTree};

/// Printed before a command starts. Output without it is the sandbox's own complaint.
pub(super) const STARTED: &str = "\u{2}";
const HEAD_BYTES: usize = 8 << 10;
const TAIL_BYTES: usize = 16 << 10;
/// A command that prints more is stuck in a loop.
const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// With no sandbox, a process can leave its group and keep the pipe open.
const DRAINING_TIME: Duration = Duration::from_millis(200);

pub struct Finished {
    pub end: End,
    /// Stdout and stderr, as they came.
    pub output: Excerpt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Exited(i32),
    TimedOut(Duration),
    Flooded,
    OverMemory { mib: u64 },
    OverProcesses(u64),
    OverScratch { mib: u64 },
    DiskNearlyFull { free_mib: u64 },
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "Exit code {code}"),
            Self::TimedOut(limit) => write!(f, "Timed out after {} s, and was ended", limit.as_secs_f64()),
            Self::Flooded => write!(f, "Ended for printing over {} MiB", MAX_OUTPUT_BYTES >> 20),
            Self::OverMemory { mib } => write!(
                f,
                "Ended for using over {mib} MiB of memory, /dev/shm included. Run fewer jobs at once, or the user \
                 must raise max_memory_mib in the spec's [sandbox]"
            ),
            Self::OverProcesses(limit) => write!(
                f,
                "Ended for having over {limit} processes. Run fewer at once, or the user must raise max_processes in \
                 the spec's [sandbox]"
            ),
            Self::OverScratch { mib } => write!(
                f,
                "Ended for filling over {mib} MiB of disk space, and what it wrote is still there. If it needs more, \
                 the user must raise max_scratch_mib in the spec's [sandbox]"
            ),
            Self::DiskNearlyFull { free_mib } => write!(
                f,
                "Ended for filling the disk, which has {free_mib} MiB left, and what it wrote is still there. If it \
                 needs more, the user must free some space; raising max_scratch_mib won't help"
            ),
        }
    }
}

/// When this returns, nothing that the command started is left. It is an error if `stop` comes first.
pub async fn run(
    mut command: Command,
    time_limit: Duration,
    limits: Limits,
    stop: impl Future<Output = ()>,
) -> io::Result<Finished> {
    let baseline = limits.baseline().await?;
    let (reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;
    let mut tree = ProcessTree::spawn_adopting(command)?;
    let exceeded = baseline.exceeded(tree.root);
    let mut output = Excerpt::default();
    let flood = async {
        if output.fill(&mut reader, MAX_OUTPUT_BYTES).await {
            std::future::pending::<()>().await;
        }
    };
    let end = tokio::select! {
        status = tree.child.wait() => {
            status.map(|status| End::Exited(status.code().unwrap_or(128 + status.signal().unwrap_or_default())))
        }
        () = flood => Ok(End::Flooded),
        end = exceeded => end,
        () = sleep(time_limit) => Ok(End::TimedOut(time_limit)),
        () = stop => Err(io::Error::other("interrupted")),
    };
    tree.end().await;
    let end = end?;
    timeout(DRAINING_TIME, output.fill(&mut reader, MAX_OUTPUT_BYTES)).await.ok();
    match output.head.iter().position(|byte| STARTED.as_bytes() == [*byte]) {
        Some(at) => drop(output.head.remove(at)),
        None if matches!(end, End::Exited(_)) => return Err(io::Error::other(output.to_string().trim().to_owned())),
        None => {}
    }
    Ok(Finished { end, output })
}

/// The start and the end of a stream of any length.
#[derive(Default)]
pub struct Excerpt {
    head: Vec<u8>,
    tail: Vec<u8>,
    total: usize,
}

impl Excerpt {
    /// Whether the source ended before `limit` bytes in all.
    async fn fill(&mut self, source: &mut (impl AsyncRead + Unpin), limit: usize) -> bool {
        let mut chunk = vec![0; TAIL_BYTES];
        while self.total < limit {
            let Ok(length @ 1..) = source.read(&mut chunk).await else { return true };
            self.push(&chunk[..length]);
        }
        false
    }

    fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(tail);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        self.total = self.total.saturating_add(bytes.len());
    }

    pub fn is_cut(&self) -> bool {
        self.total > HEAD_BYTES + TAIL_BYTES
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = match self.is_cut() {
            true => format!("\n[… {} bytes left out …]\n", self.total - HEAD_BYTES - TAIL_BYTES),
            false => String::new(),
        };
        let text = String::from_utf8_lossy(&[&self.head, gap.as_bytes(), &self.tail].concat()).into_owned();
        // Some tools colour their output even in a pipe.
        write!(f, "{}", anstream::adapter::strip_str(&text))
    }
}
