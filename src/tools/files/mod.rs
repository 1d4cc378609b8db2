//! The `read` and `write` tools. All of them block.

mod coverage;
pub mod diff;
mod form;
pub mod list;
mod preview;
pub mod read;
pub mod search;
mod walk;
pub mod write;

use std::{collections::BTreeSet, sync::Arc};

pub use self::preview::preview;
use super::{
    Seen,
    arguments::Arguments,
    problem::{Problem, Result},
    tool::Invocation,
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

/// One call of a file tool. It raises the taint of `subject` before it reads anything.
struct FileCall<'a> {
    spec: &'a TeamSpec,
    changes: &'a Arc<Changes>,
    /// The member's `writes`.
    writes: Option<&'a [String]>,
    workspace: &'a Workspace,
    stop: &'a Stop,
    subject: &'a mut Subject,
    seen: &'a Seen,
    saw: &'a mut Option<(String, String)>,
}

/// Runs a file tool on a thread that may block.
async fn run_blocking(
    Invocation { toolbox, arguments, caller, saw }: Invocation<'_>,
    tool: fn(&mut FileCall, &Arguments) -> Result<String>,
) -> Result<String> {
    let (setup, workspace) = (toolbox.setup.clone(), toolbox.workspace().await?);
    let (member, mut subject, seen) = (caller.member, caller.subject, caller.seen.clone());
    let work = toolbox.jobs.blocking(move |stop| {
        let mut saw = None;
        let is_among_packages = arguments.optional("path").is_some_and(|path| setup.changes.may_be_provided(&path));
        let provided = if is_among_packages { setup.changes.provide(stop) } else { Ok(()) };
        let mut call = FileCall {
            spec: &setup.spec,
            changes: &setup.changes,
            writes: setup.spec.members[member].writes.as_deref(),
            workspace: &workspace,
            stop,
            subject: &mut subject,
            seen: &seen,
            saw: &mut saw,
        };
        (provided.map_err(Problem::from).and_then(|()| tool(&mut call, &arguments)), subject, saw)
    });
    let result;
    (result, caller.subject, *saw) = work.await;
    result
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
