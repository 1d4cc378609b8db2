//! What a team needs in order to run, beyond its state.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    agent::Briefing,
    changes::Worktree,
    environment::Environment,
    protocol::Error,
    provider::{ModelInfo, Providers},
    spec::{ModelChange, ModelSettings, TeamSpec},
    store,
};

/// Stored with the team.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plan {
    pub briefing: Briefing,
    pub worktree: Option<Worktree>,
    #[serde(default)]
    pub model_settings: Option<ModelSettings>,
}

impl Plan {
    /// A plan is stored together with the team's variables.
    pub fn from_stored((plan, variables): (String, String)) -> Result<(Self, Variables), store::Error> {
        Ok((serde_json::from_str(&plan)?, Variables::from_stored(&variables)?))
    }

    /// With the models that a command asks for. `None` if they are the same.
    pub async fn with_models(
        &self,
        change: &ModelChange,
        held: &Variables,
        offered: &Environment,
        providers: &Providers,
    ) -> Result<Option<Self>, Error> {
        let revised = change.apply(&self.briefing.spec, self.model_settings.as_ref(), offered).map_err(Error::usage)?;
        let Some((spec, model_settings)) = revised else { return Ok(None) };
        let model_info = inspect(providers, &spec, held.renewed(&spec, offered).environment()).await?;
        let briefing = Briefing { spec: spec.into(), model_info, ..self.briefing.clone() };
        Ok(Some(Self { briefing, worktree: self.worktree.clone(), model_settings }))
    }

    pub fn has_price(&self, model: &str) -> bool {
        self.briefing.model_info.get(model).is_some_and(|info| info.price.is_some())
    }
}

pub async fn inspect(
    providers: &Providers,
    spec: &TeamSpec,
    environment: &Environment,
) -> Result<BTreeMap<String, ModelInfo>, Error> {
    let mut all = BTreeMap::new();
    for (name, model) in &spec.models {
        let model_info = providers.inspect(model, environment).await.map_err(Error::failed)?;
        if spec.budget.needs_prices && model_info.price.is_none() {
            return Err(Error::usage(format!(
                "max_cost_usd can't be kept, as the price of {name} is unknown; set usd_per_million_tokens under \
                 [models.{name:?}], or use max_tokens"
            )));
        }
        all.insert(name.clone(), model_info);
    }
    Ok(all)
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
