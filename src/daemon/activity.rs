//! What each member is doing this moment. It is for people who watch, and is never stored.

use std::time::Duration;

use tokio::{sync::watch, time::Instant};

use crate::{provider::Progress, team::MemberId};

/// How much of the end of a model's text is kept.
const SAID_BYTES: usize = 4096;

#[derive(Clone, Default)]
pub struct Activity {
    doing: Option<(Doing, Instant)>,
    /// The end of what the model has said in its latest call.
    pub said: String,
}

#[derive(Clone)]
pub enum Doing {
    /// Its next call has to wait until those in flight show what is left of a budget.
    HeldBack,
    Calling,
    Queued,
    RateLimited(Duration),
    Retrying {
        attempt: u32,
        of: u32,
        wait: Duration,
    },
    Running(String),
}

/// One for each member of a team.
#[derive(Clone)]
pub struct Activities(watch::Sender<Vec<Activity>>);

impl Activities {
    pub fn new(members: usize) -> Self {
        Self(watch::Sender::new(vec![Activity::default(); members]))
    }

    pub fn subscribe(&self) -> watch::Receiver<Vec<Activity>> {
        self.0.subscribe()
    }

    pub fn set(&self, id: MemberId, doing: Option<Doing>) {
        self.change(id, |activity| activity.doing = doing.map(|doing| (doing, Instant::now())));
    }

    /// Marks the members that `wants_work` names and that have none.
    pub fn hold_back(&self, wants_work: impl Iterator<Item = bool>) {
        self.0.send_if_modified(|activities| {
            let mut changed = false;
            for (activity, wants_work) in activities.iter_mut().zip(wants_work) {
                activity.doing = match activity.doing {
                    None if wants_work => Some((Doing::HeldBack, Instant::now())),
                    Some((Doing::HeldBack, _)) if !wants_work => None,
                    _ => continue,
                };
                changed = true;
            }
            changed
        });
    }

    pub fn observe(&self, id: MemberId, progress: &Progress) {
        match *progress {
            Progress::Attempt => {
                self.change(id, |activity| activity.said = String::new());
                self.set(id, Some(Doing::Calling));
            }
            Progress::Text(text) => self.change(id, |activity| {
                activity.said.push_str(text);
                if activity.said.len() > 2 * SAID_BYTES {
                    activity.said =
                        activity.said[activity.said.ceil_char_boundary(activity.said.len() - SAID_BYTES)..].into();
                }
            }),
            Progress::Queued => self.set(id, Some(Doing::Queued)),
            Progress::RateLimited { wait } => self.set(id, Some(Doing::RateLimited(wait))),
            Progress::Retrying { attempt, of, wait, .. } => self.set(id, Some(Doing::Retrying { attempt, of, wait })),
        }
    }

    fn change(&self, id: MemberId, change: impl FnOnce(&mut Activity)) {
        self.0.send_if_modified(|activities| {
            change(&mut activities[id.index()]);
            self.0.receiver_count() > 0
        });
    }
}

impl Activity {
    /// In words that hold nothing that the member has read or written.
    pub fn activity(&self) -> Option<String> {
        let (doing, since) = self.doing.as_ref()?;
        let left = |wait: &Duration| wait.saturating_sub(since.elapsed()).as_secs_f64().ceil();
        let so_far = match since.elapsed().as_secs() {
            0..5 => String::new(),
            seconds => format!(" ({seconds} s)"),
        };
        Some(match doing {
            Doing::HeldBack => format!("waiting for room in the budget{so_far}"),
            Doing::Calling => format!("calling its model{so_far}"),
            Doing::Queued => format!("waiting for a slot at its provider{so_far}"),
            Doing::RateLimited(wait) => format!("rate limited; {} s to wait", left(wait)),
            Doing::Retrying { attempt, of, wait } => format!("retry {attempt} of {of} in {} s", left(wait)),
            Doing::Running(tool) => format!("running {tool}{so_far}"),
        })
    }
}
