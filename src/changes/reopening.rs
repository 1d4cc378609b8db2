//! The changes of a team that has ended, and is continued. They go on adding up from its first start.

use std::{collections::HashSet, io};

use super::{Changes, Worktree};
use crate::jobs::Stop;

impl Changes {
    /// Gives the worktree as it is now: checked out again from its branch.
    pub fn reopen(&self, stop: &Stop) -> io::Result<Option<Worktree>> {
        if !self.is_tracked {
            return Ok(None);
        }
        let Some(mut worktree) = self.worktree.clone() else {
            // What has changed since the end is the user's.
            return self
                .with_ledger(stop, |it| it.amend(|record| record.is_closed = false).and_then(|()| it.scan(stop)))
                .map(|()| None);
        };
        // If not, its changes were never delivered, and the folder has the only copy.
        if self.with_ledger(stop, |ledger| Ok(ledger.record.is_closed))? {
            worktree.check_out_branch(&self.spec, &self.git(), stop)?;
        }
        Ok(Some(worktree))
    }

    /// To be called once `setup` has run again.
    pub fn go_on(&self, stop: &Stop) -> io::Result<()> {
        if !self.is_tracked {
            return Ok(());
        }
        self.seal(stop)?;
        let worktree = self.worktree.as_ref();
        let delivered =
            worktree.map(|it| it.changed_on_branch(&self.git(), stop)).transpose()?.map(HashSet::<_>::from_iter);
        self.with_ledger(stop, |ledger| {
            let was_closed = ledger.record.is_closed;
            ledger.amend(|record| {
                record.scope.provided = worktree.into_iter().flat_map(Worktree::late_folders).collect();
                (record.is_closed, record.kept, record.written_unseen) = Default::default();
            })?;
            ledger.scan(stop)?;
            // The rest of a fresh worktree came from the checkout or from `setup`.
            let Some(delivered) = delivered.filter(|_| was_closed) else { return Ok(()) };
            ledger.amend(|record| record.changes.retain(|change| delivered.contains(&*change.path)))
        })
    }

    /// In place of [`Changes::go_on`], if `setup` has failed.
    pub fn stay_closed(&self, stop: &Stop) -> io::Result<()> {
        self.with_ledger(stop, |ledger| match &self.worktree {
            Some(worktree) if ledger.record.is_closed => worktree.dismantle(),
            Some(_) => Ok(()),
            None => ledger.scan(stop).and_then(|()| ledger.close(|_| {})),
        })
    }
}
