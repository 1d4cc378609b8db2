//! How much of a file system one command has filled.
//!
//! Free space says how much was filled, but not by whom. The command's count of bytes written says who writes, but
//! takes in pipes and files that were deleted again. So a command is charged with the space that went while it wrote.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Instant,
};

/// The free space that is kept for other programs, or a quarter of a small disk.
const FLOOR: u64 = 1 << 30;
/// A command that has filled less is not why a disk is full.
const TRIFLE: u64 = 1 << 20;
/// Some file systems, such as ZFS, show a write in their free space only seconds later.
const HALF_LIFE_SECONDS: f64 = 5.0;

pub struct Disk {
    folder: PathBuf,
    floor: u64,
    free_at_start: u64,
    free: u64,
    filled: u64,
    /// Whether `filled` rose in the last sample.
    is_filling: bool,
    written: u64,
    /// Bytes written lately that free space has not shown.
    unseen: u64,
    sampled_at: Instant,
}

/// One for each file system. Blocks.
pub fn holding(folders: &[PathBuf]) -> Vec<Disk> {
    let device = |path: &Path| Some(fs::metadata(path).ok().filter(fs::Metadata::is_dir)?.dev());
    let existing = folders.iter().filter_map(|folder| folder.ancestors().find_map(|path| Some((device(path)?, path))));
    // Reversed, so that the first folder on a file system stands for it.
    existing.rev().collect::<BTreeMap<_, _>>().into_values().filter_map(Disk::at).collect()
}

impl Disk {
    /// None if the file system doesn't tell its size. Blocks.
    pub fn at(folder: &Path) -> Option<Self> {
        space(folder).map(|(size, free)| Self::new(folder.into(), size, free))
    }

    fn new(folder: PathBuf, size: u64, free: u64) -> Self {
        let (filled, is_filling, written, unseen) = Default::default();
        let (floor, sampled_at) = (FLOOR.min(size / 4), Instant::now());
        Self { folder, floor, free_at_start: free, free, filled, is_filling, written, unseen, sampled_at }
    }

    /// Since the last sample. Blocks.
    pub fn has_shrunk(&self) -> bool {
        space(&self.folder).is_some_and(|(_, free)| free < self.free)
    }

    /// `written` is the command's count so far. Where the system keeps none, it is charged with all. Blocks.
    pub fn sample(&mut self, written: Option<u64>, now: Instant) {
        if let Some((_, free)) = space(&self.folder) {
            self.record(free, written, now);
        }
    }

    fn record(&mut self, free: u64, written: Option<u64>, now: Instant) {
        let (lost, gained) = (self.free.saturating_sub(free), free.saturating_sub(self.free));
        let fading = 0.5_f64.powf((now - self.sampled_at).as_secs_f64() / HALF_LIFE_SECONDS);
        let fresh = written.map_or(lost, |written| written.saturating_sub(self.written));
        let unseen = ((self.unseen as f64 * fading) as u64).saturating_add(fresh);
        let charged = lost.min(unseen);
        self.filled = (self.filled + charged).saturating_sub(gained);
        self.written = written.unwrap_or(self.written);
        (self.free, self.unseen, self.is_filling, self.sampled_at) = (free, unseen - charged, charged > 0, now);
    }

    pub fn free_at_start(&self) -> u64 {
        self.free_at_start
    }

    pub fn free(&self) -> u64 {
        self.free
    }

    pub fn filled(&self) -> u64 {
        self.filled
    }

    /// How much more the command may fill. Below the floor it may still take as much as it leaves, so that small
    /// commands run on a disk that was nearly full already.
    pub fn room(&self) -> u64 {
        let above_floor = self.free.saturating_sub(self.floor);
        above_floor.max(self.free.saturating_sub(self.filled) / 2).max(TRIFLE.saturating_sub(self.filled))
    }

    pub fn is_endangered(&self) -> bool {
        self.is_filling && self.room() == 0
    }
}

/// The size and the free space, in bytes.
fn space(folder: &Path) -> Option<(u64, u64)> {
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    Some((disk.f_blocks.saturating_mul(disk.f_frsize), disk.f_bavail.saturating_mul(disk.f_frsize)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// A disk of 100 GiB after these samples, a second apart: its free space and the bytes written, in MiB.
    fn after(free: u64, samples: &[(u64, u64)]) -> Disk {
        let mut disk = Disk::new(PathBuf::new(), 100 << 30, free << 20);
        for (free, written) in samples {
            disk.record(free << 20, Some(written << 20), disk.sampled_at + Duration::from_secs(1));
        }
        disk
    }

    #[test]
    fn a_command_may_fill_a_disk_down_to_the_floor() {
        assert!(!after(9000, &[(1100, 7900)]).is_endangered());
        assert!(after(9000, &[(1100, 7900), (1000, 8000)]).is_endangered());
    }

    #[test]
    fn below_the_floor_a_command_may_take_half() {
        assert!(!after(300, &[(200, 100)]).is_endangered());
        assert!(after(300, &[(200, 100), (140, 160)]).is_endangered());
    }

    #[test]
    fn what_another_program_fills_is_not_charged() {
        assert!(!after(9000, &[(8000, 1000), (0, 1000)]).is_endangered());
        assert_eq!(after(9000, &[(8000, 1000), (0, 1000)]).filled(), 1000 << 20);
        let piped_long_ago: Vec<_> = [(9000, 5000); 100].into_iter().chain([(0, 5000)]).collect();
        assert!(!after(9000, &piped_long_ago).is_endangered());
    }

    #[test]
    fn deleted_files_are_not_charged_and_late_ones_are() {
        assert_eq!(after(9000, &[(8000, 1000), (9000, 1000), (8000, 2000)]).filled(), 1000 << 20);
        assert!(after(9000, &[(9000, 1000), (8000, 1000)]).filled() > 800 << 20);
    }
}
