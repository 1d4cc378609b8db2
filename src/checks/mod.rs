//! The user's own tests must pass too: which of a team's changes touch the files that say what passing means, and
//! how to take those back for a second run of `verify`. No I/O.

mod added;
mod calls;
mod kinds;
mod maven;
mod settings;
mod shell;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use self::{
    added::Additions,
    calls::Calls,
    kinds::{Kind, Kinds},
    settings::NewSettings,
};
use crate::spec::Verify;

/// The workspace at the team's first start, and now. Paths are relative.
pub trait Files {
    /// Whether a file or link was there at the start.
    fn existed(&self, path: &Path) -> bool;
    /// Every path for which `existed` holds. Asked at most once, and only if the team added a test.
    fn original_paths(&self) -> Vec<PathBuf>;
    fn original(&self, path: &Path) -> Option<Vec<u8>>;
    fn current(&self, path: &Path) -> Option<Vec<u8>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Revert {
    /// The original comes back.
    Restore,
    /// The file is left out.
    Remove,
    /// The file gets this content.
    Write(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangedChecks {
    /// The checks that were changed or deleted, and the runner configuration that was added. Never empty.
    pub named: Vec<PathBuf>,
    /// What turns the current tree into the one for the second run.
    pub reverts: Vec<(PathBuf, Revert)>,
}

/// `changed` is every file that the team added, modified or deleted. `None` if no second run is needed.
pub fn changed_checks(verify: &Verify, changed: &[PathBuf], files: &dyn Files) -> Option<ChangedChecks> {
    let calls = Calls::follow(&verify.command, changed, files);
    let kinds = Kinds::new(verify.checks.as_deref(), &calls, files);
    let additions = Additions::new(changed, &kinds, &calls, files);
    let (mut named, mut reverts) = (Vec::new(), Vec::new());
    for path in changed {
        let Some(kind) = kinds.of(path) else { continue };
        let revert = match kind {
            Kind::Mixed(format) => {
                let new = if additions.has_first_tests(path) { NewSettings::Keep } else { NewSettings::Drop };
                settings::revert(format, path, new, &calls, files)
            }
            _ if files.existed(path) => Some(Revert::Restore),
            Kind::Test => {
                reverts.extend((!additions.is_needed(path)).then(|| (path.clone(), Revert::Remove)));
                continue;
            }
            Kind::Configuration if additions.has_first_tests(path) => None,
            Kind::Configuration | Kind::Override => Some(Revert::Remove),
        };
        if let Some(revert) = revert {
            named.push(path.clone());
            reverts.push((path.clone(), revert));
        }
    }
    (!named.is_empty()).then_some(ChangedChecks { named, reverts })
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn file_stem(path: &Path) -> &str {
    path.file_stem().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The folder of `path`; the empty path is the workspace.
fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}
