//! Runs commands so that they reach only what they are given.

use std::path::{Path, PathBuf};

use crate::environment::Environment;

/// Finds a program that is to run outside the sandbox. Folders that commands can write are passed over.
pub fn find_program(name: &str, environment: &Environment, writable: &[PathBuf]) -> Option<PathBuf> {
    let folders = environment.get("PATH").unwrap_or_default().split(':').chain(["/usr/bin", "/bin", "/usr/local/bin"]);
    let is_safe = |path: &Path| path.is_absolute() && !writable.iter().any(|place| path.starts_with(place));
    let is_program = |path: &Path| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    let mut candidates = folders.map(|folder| Path::new(folder).join(name)).filter(|path| is_safe(path));
    candidates.find(|path| is_program(path) && path.canonicalize().is_ok_and(|real| is_safe(&real)))
}
