//! A tool that may be changing files, for as long as it runs.

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use super::{Changes, ledger::Ledger, store::lock};
use crate::jobs::Stop;

/// Longer than the gap between the calls of one reply, and shorter than a model takes to answer.
const REST: Duration = Duration::from_millis(150);

/// Those of every team, each with its workspace.
static RUNNING: Mutex<Vec<(PathBuf, Weak<AtomicBool>)>> = Mutex::new(Vec::new());

/// What changes until this is ended or dropped is the team's doing. Either may block.
pub struct ToolRun {
    changes: Arc<Changes>,
    had_company: Arc<AtomicBool>,
}

impl Changes {
    /// Nothing may change a file before this has returned: the first call takes the checkpoint, if there is none.
    pub fn tool_starts(self: &Arc<Self>, stop: &Stop) -> io::Result<ToolRun> {
        self.with_ledger(stop, |ledger| ledger.tool_starts(stop))?;
        let (own, had_company) = (&self.spec.workspace, Arc::new(AtomicBool::new(false)));
        let mut running = lock(&RUNNING);
        running.retain(|(_, other)| other.strong_count() > 0);
        let overlapping = running.iter().filter(|(other, _)| other.starts_with(own) || own.starts_with(other));
        for other in overlapping.filter_map(|(_, other)| other.upgrade()) {
            [&other, &had_company].into_iter().for_each(|it| it.store(true, Ordering::Relaxed));
        }
        running.push((own.clone(), Arc::downgrade(&had_company)));
        Ok(ToolRun { changes: Arc::clone(self), had_company })
    }
}

impl ToolRun {
    /// Whether a tool of any team has run on these files at the same time.
    pub fn had_company(&self) -> bool {
        self.had_company.load(Ordering::Relaxed)
    }

    pub fn end(self, stop: &Stop) {
        let changes = Arc::clone(&self.changes);
        drop(self);
        let is_skipped = changes.with_ledger(stop, |ledger| {
            ledger.scan_if_cheap(stop);
            Ok(ledger.unscanned_for().is_some() && ledger.record.scope.is_shared)
        });
        if is_skipped.unwrap_or(false) && !changes.awaits_rest.swap(true, Ordering::Relaxed) {
            let changes = Arc::downgrade(&changes);
            thread::Builder::new().spawn(move || scan_at_rest(&changes)).ok();
        }
    }
}

/// Makes up for a skipped scan while the models think, so that what the user does next is told from what the tool did.
fn scan_at_rest(changes: &Weak<Changes>) {
    loop {
        thread::sleep(REST);
        let Some(changes) = changes.upgrade() else { return };
        let mut slot = lock(&changes.ledger);
        if slot.as_ref().and_then(Ledger::unscanned_for).is_some_and(|rest| rest < REST) {
            continue;
        }
        changes.awaits_rest.store(false, Ordering::Relaxed);
        if let Some(ledger) = slot.as_mut().filter(|ledger| ledger.unscanned_for().is_some()) {
            ledger.scan(&Stop::default()).and_then(|()| changes.publish(ledger)).ok();
        }
        return;
    }
}

impl Drop for ToolRun {
    fn drop(&mut self) {
        if let Some(ledger) = &mut *lock(&self.changes.ledger) {
            ledger.tool_ends();
        }
    }
}
