//! Disk space that is held back, so that teams can be ended and removed when the disk is full.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rustix::{fs::FallocateFlags, io::Errno};

use super::Error;

/// Enough to move a whole write-ahead log into the database, and as much again.
const SIZE: u64 = 8 << 20;
/// It is given up little by little, since whatever filled the disk may take all that is left over.
const STEP: u64 = 256 << 10;

pub struct Reserve {
    path: PathBuf,
}

impl Reserve {
    pub fn beside(database: &Path) -> Self {
        Self { path: database.with_file_name("reserve") }
    }

    /// Repeats `attempt` with more and more room, for as long as it lacks room and there is some to give.
    pub fn spend_on<T>(&self, mut attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
        loop {
            match attempt() {
                Err(error) if error.may_be_lack_of_room() && self.give_some() => {}
                result => return result,
            }
        }
    }

    /// Takes back what is missing, but never holds more than it leaves free.
    pub fn refill(&self) -> io::Result<()> {
        let held = self.held();
        if held >= SIZE {
            return Ok(());
        }
        let disk = rustix::fs::statvfs(self.path.parent().unwrap_or(&self.path))?;
        let wanted = SIZE.min(disk.f_bavail.saturating_mul(disk.f_frsize).midpoint(held) / STEP * STEP);
        if wanted <= held {
            return Ok(());
        }
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(&self.path)?;
        match rustix::fs::fallocate(&file, FallocateFlags::empty(), held, wanted - held) {
            Err(Errno::OPNOTSUPP) => {
                // Zeros would take no room on a file system that compresses.
                let mut noise = vec![0; (wanted - held) as usize];
                fastrand::fill(&mut noise);
                file.write_all_at(&noise, held)
            }
            allocated => Ok(allocated?),
        }
    }

    fn give_some(&self) -> bool {
        let held = self.held();
        let shrink = |file: File| file.set_len(held.saturating_sub(STEP));
        held > 0 && File::options().write(true).open(&self.path).and_then(shrink).is_ok()
    }

    fn held(&self) -> u64 {
        fs::metadata(&self.path).map_or(0, |file| file.len())
    }
}
