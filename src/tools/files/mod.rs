//! The `read` and `write` tools. All of them block.

mod coverage;
mod diff;
mod form;
mod list;
mod preview;
mod read;
mod search;
mod walk;
mod write;

use std::{collections::BTreeSet, sync::Arc};

pub use self::preview::preview;
use super::{
    Seen,
    problem::{Problem, Result},
    workspace::Workspace,
};
use crate::{
    changes::Changes,
    classification::{Level, Subject},
    jobs::Stop,
    spec::TeamSpec,
};

/// The most that one call shows.
pub const PAGE_BYTES: usize = 32 << 10;
/// The largest file that has a version, and so can be changed.
const MAX_EDITED_BYTES: u64 = 16 << 20;

/// One call of a file tool. Whatever it learns raises `subject` first.
pub struct FileCall<'a> {
    pub spec: &'a TeamSpec,
    pub changes: &'a Arc<Changes>,
    /// The member's `writes`.
    pub writes: Option<&'a [String]>,
    pub workspace: &'a Workspace,
    pub stop: &'a Stop,
    pub subject: &'a mut Subject,
    pub seen: &'a Seen,
    pub saw: &'a mut Option<(String, String)>,
}

impl FileCall<'_> {
    /// The text of `input:NAME`; `None` for any other path.
    fn input(&mut self, typed: &str) -> Result<Option<Arc<str>>> {
        let Some(name) = typed.trim().strip_prefix("input:").filter(|_| !self.spec.inputs.is_empty()) else {
            return Ok(None);
        };
        let Some(input) = self.spec.inputs.get(name.trim()) else {
            let names: Vec<_> = self.spec.inputs.keys().map(|name| format!("input:{name}")).collect();
            return Err(Problem::Failed(format!("There is no {typed}. The inputs are {}.", names.join(", "))));
        };
        input.clone().read_by(self.subject).map(Some).map_err(|refusal| Problem::unreadable(typed, refusal))
    }

    /// Says which levels a listing or a search passed over, and what can be done about it.
    fn left_out(&self, levels: &BTreeSet<Level>) -> Option<String> {
        let names: Vec<_> = levels.iter().map(|level| level.name()).collect();
        let advice = match self.subject.may_read(*levels.first()?) {
            Ok(()) => "Naming such a path reads it, and raises your taint.",
            Err(_) => "It is above your ceiling.",
        };
        Some(format!("[Left out: what is in {} paths. {advice}]", names.join(" and ")))
    }
}
