//! Limits on a command's memory, processes and disk space. They are enforced by sampling, because the kernel's own
//! (`RLIMIT_AS`, `RLIMIT_DATA`) count address space and break Node and ASan, and few users may make a cgroup.

use std::{
    io,
    num::NonZero,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Resource, getrlimit};
use tokio::{task::spawn_blocking, time::sleep};

use super::{
    End,
    disk::{self, Disk},
    usage::{self, Family},
};
use crate::spec::CommandLimits;

const MIN_PAUSE: Duration = Duration::from_millis(5);
const MAX_PAUSE: Duration = Duration::from_millis(100);
/// In bytes a second. The pause is the time that a writer this fast needs to reach a limit.
const FASTEST_WRITE: f64 = (4u64 << 30) as f64;
const MIN_DEFAULT_SCRATCH: u64 = 64 << 30;

/// What one command may use.
#[derive(Clone, Default)]
pub struct Limits {
    settings: CommandLimits,
    folders: Vec<PathBuf>,
}

impl Limits {
    /// The disks that hold `folders` are watched. A folder need not exist yet.
    pub fn new(settings: &CommandLimits, folders: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { settings: *settings, folders: folders.into_iter().map(Into::into).collect() }
    }

    /// Notes how full the disks are, so it must come before the command starts.
    pub(super) async fn baseline(self) -> io::Result<Baseline> {
        let measure = move || Baseline {
            settings: self.settings,
            disks: disk::holding(&self.folders),
            machine_shm: Disk::at(Path::new("/dev/shm")),
        };
        Ok(spawn_blocking(measure).await?)
    }
}

pub(super) struct Baseline {
    settings: CommandLimits,
    disks: Vec<Disk>,
    /// What a command with no sandbox shares with all other programs.
    machine_shm: Option<Disk>,
}

impl Baseline {
    /// Returns once `root` and its descendants are over a limit.
    pub async fn exceeded(self, root: Pid) -> io::Result<End> {
        // Most commands have ended by then, and are never sampled.
        sleep(self.disks.iter().map(|disk| pause_for(disk, &self.settings)).min().unwrap_or(MAX_PAUSE)).await;
        let mut sampler = spawn_blocking(move || Sampler::new(self, root)).await?;
        loop {
            let end;
            (end, sampler) = spawn_blocking(move || (sampler.sample(), sampler)).await?;
            match end {
                Some(end) => return Ok(end),
                None => sleep(sampler.pause()).await,
            }
        }
    }
}

/// Its methods block.
struct Sampler {
    watched: Baseline,
    family: Family,
    max_memory: u64,
    max_processes: u64,
    next_count: Instant,
    next_weighing: Instant,
}

impl Sampler {
    fn new(watched: Baseline, root: Pid) -> Self {
        let CommandLimits { memory_mib, processes, .. } = watched.settings;
        Self {
            watched,
            family: Family::of(root),
            max_memory: memory_mib.map_or_else(|| usage::machine_memory() / 5 * 4, bytes),
            max_processes: processes.unwrap_or_else(default_processes),
            next_count: Instant::now(),
            next_weighing: Instant::now(),
        }
    }

    fn pause(&self) -> Duration {
        let Baseline { settings, disks, .. } = &self.watched;
        disks.iter().map(|disk| pause_for(disk, settings)).min().unwrap_or(MAX_PAUSE)
    }

    fn sample(&mut self) -> Option<End> {
        let (now, Baseline { settings, disks, machine_shm }) = (Instant::now(), &mut self.watched);
        // A disk with little room is looked at often, which is cheap as long as nothing fills it.
        if now < self.next_count && !disks.iter().any(Disk::has_shrunk) {
            return None;
        }
        self.next_count = now + MAX_PAUSE;
        self.family.refresh();
        let written = self.family.written();
        disks.iter_mut().chain(machine_shm).for_each(|disk| disk.sample(written, now));

        if let Some(disk) = disks.iter().find(|disk| disk.filled() > max_scratch(disk, settings)) {
            Some(End::OverScratch { mib: max_scratch(disk, settings) >> 20 })
        } else if let Some(disk) = disks.iter().find(|disk| disk.is_endangered()) {
            Some(End::DiskNearlyFull { free_mib: disk.free() >> 20 })
        } else if self.family.pids().count() as u64 > self.max_processes {
            Some(End::OverProcesses(self.max_processes))
        } else {
            self.is_over_memory().then_some(End::OverMemory { mib: self.max_memory >> 20 })
        }
    }

    fn is_over_memory(&mut self) -> bool {
        let machine_shm = self.watched.machine_shm.as_ref().map_or(0, Disk::filled);
        let (shm, started) = (self.family.private_shm().unwrap_or(machine_shm), Instant::now());
        if self.family.memory_at_most().saturating_add(shm) <= self.max_memory || started < self.next_weighing {
            return false;
        }
        // Twice, since memory counts double for a moment when a process is forked or exits during the count.
        let is_over = self.family.memory_with(shm) > self.max_memory && {
            self.family.refresh();
            self.family.memory_with(shm) > self.max_memory
        };
        // An exact count walks every page table, and should not take more than a fifth of a core.
        self.next_weighing = started + started.elapsed() * 5;
        is_over
    }
}

fn pause_for(disk: &Disk, settings: &CommandLimits) -> Duration {
    let room = disk.room().min(max_scratch(disk, settings).saturating_sub(disk.filled()));
    Duration::from_secs_f64(room as f64 / FASTEST_WRITE).clamp(MIN_PAUSE, MAX_PAUSE)
}

/// It holds for each disk apart, since two file systems may draw on one pool.
fn max_scratch(disk: &Disk, settings: &CommandLimits) -> u64 {
    settings.scratch_mib.map_or((disk.free_at_start() / 2).max(MIN_DEFAULT_SCRATCH), bytes)
}

fn default_processes() -> u64 {
    let cores = thread::available_parallelism().map_or(1, NonZero::get) as u64;
    let for_the_user = getrlimit(Resource::Nproc).current.unwrap_or(u64::MAX);
    (cores * 128).max(2048).min(for_the_user / 2)
}

fn bytes(mib: u64) -> u64 {
    mib.saturating_mul(1 << 20)
}
