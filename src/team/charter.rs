//! What stays the same about a team, but for a `continue` or a change of model.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::MemberId;
use crate::{
    classification::Level,
    spec::{MemberSpec, TeamSpec, Timing, fold_role},
};

/// The small part of a spec that the rules and `status` need, so that an ended team is quick to show.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charter {
    pub id: Uuid,
    pub name: String,
    pub created_by: String,
    pub created_at: Timestamp,
    /// Started by `run`, so nobody is going to message it out of a stall.
    pub by_run: bool,
    pub interactive: bool,
    pub timing: Timing,
    pub ceiling: Level,
    pub workspace: PathBuf,
    /// The branch of the team's worktree, if it has one.
    pub branch: Option<String>,
    /// The user's folder that a worktree stands for.
    #[serde(default)]
    pub origin: Option<PathBuf>,
    pub lead: MemberId,
    seats: Vec<Seat>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seat {
    pub role: String,
    pub model: String,
    pub has_price: bool,
}

impl Charter {
    /// `has_price` is asked about each member's model.
    pub fn new(
        id: Uuid,
        spec: &TeamSpec,
        created_by: String,
        now: Timestamp,
        has_price: impl Fn(&str) -> bool,
    ) -> Self {
        Self {
            id,
            name: spec.name.clone(),
            created_by,
            created_at: now,
            by_run: false,
            interactive: spec.interactive,
            timing: spec.timing,
            ceiling: spec.ceiling,
            workspace: spec.workspace.clone(),
            branch: None,
            origin: None,
            lead: MemberId::new(spec.members.iter().position(|member| member.is_lead).unwrap_or_default()),
            seats: Vec::new(),
        }
        .with_models(spec, has_price)
    }

    pub(super) fn with_models(self, spec: &TeamSpec, has_price: impl Fn(&str) -> bool) -> Self {
        let seat =
            |it: &MemberSpec| Seat { role: it.role.clone(), model: it.model.clone(), has_price: has_price(&it.model) };
        Self { seats: spec.members.iter().map(seat).collect(), ..self }
    }

    pub(super) fn for_run(self) -> Self {
        Self { by_run: true, ..self }
    }

    /// `action` is the verb for the refusal.
    pub fn require_creator(&self, session: &str, action: &str) -> Result<(), String> {
        let (name, creator) = (&self.name, &self.created_by);
        if session == creator {
            return Ok(());
        }
        Err(format!("only its creator may {action} {name}: that is the session {creator:?} (see --session)"))
    }

    pub fn ids(&self) -> impl Iterator<Item = MemberId> + use<> {
        (0..self.seats.len()).map(MemberId::new)
    }

    pub fn seat(&self, id: MemberId) -> &Seat {
        &self.seats[id.index()]
    }

    /// The member with this role, in any letter case.
    pub fn find(&self, role: &str) -> Option<MemberId> {
        let exact = self.seats.iter().position(|seat| seat.role == role);
        let folded = || {
            let wanted = fold_role(role);
            self.seats.iter().position(|seat| fold_role(&seat.role) == wanted)
        };
        exact.or_else(folded).map(MemberId::new)
    }
}
