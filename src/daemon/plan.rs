//! What a team needs in order to run, beyond its state.

use serde::{Deserialize, Serialize};

use crate::{agent::Briefing, changes::Worktree, environment::Environment, spec::TeamSpec, store};

/// Fixed when the team is created, and stored with it.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub briefing: Briefing,
    pub worktree: Option<Worktree>,
}

/// The variables that a team took from the command that created or last resumed it.
#[derive(Clone, PartialEq)]
pub struct Variables {
    held: Environment,
    /// Those that a restart lost, because they may be secret and so were not stored.
    missing: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    values: Environment,
    secret_names: Vec<String>,
}

impl Variables {
    pub fn take(spec: &TeamSpec, offered: &Environment) -> Self {
        let kinds = [offered.ordinary(), offered.network(), offered.only(spec.variables())];
        Self { held: kinds.iter().flat_map(Environment::iter).collect(), missing: Vec::new() }
    }

    /// As [`Variables::take`], but a key that the new command lacks stays as it is.
    pub fn renewed(&self, spec: &TeamSpec, offered: &Environment) -> Self {
        let (kept, new) = (self.held.only(spec.variables()), Self::take(spec, offered).held);
        let still_missing = |name: &&String| new.get(name).is_none() && spec.variables().any(|needed| needed == *name);
        let missing = self.missing.iter().filter(still_missing).cloned().collect();
        Self { held: kept.iter().chain(new.iter()).collect(), missing }
    }

    /// With those of the missing ones that `offered` has.
    pub fn supplied(&self, offered: &Environment) -> Self {
        let found = offered.only(self.missing.iter().map(String::as_str));
        let missing = self.missing.iter().filter(|name| found.get(name).is_none()).cloned().collect();
        Self { held: self.held.iter().chain(found.iter()).collect(), missing }
    }

    pub fn environment(&self) -> &Environment {
        &self.held
    }

    pub fn missing(&self) -> &[String] {
        &self.missing
    }

    pub fn to_stored(&self) -> String {
        let values = self.held.storable();
        let secret = self.held.iter().map(|(name, _)| name).filter(|name| values.get(name).is_none());
        let secret_names = secret.map(String::from).chain(self.missing.iter().cloned()).collect();
        store::json(&Stored { values, secret_names })
    }

    pub fn from_stored(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json).map(|Stored { values, secret_names }| Self { held: values, missing: secret_names })
    }
}
