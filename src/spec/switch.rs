//! Other models for a team that has started.

use serde::{Deserialize, Serialize};

use super::{
    Report, Source, TeamSpec, fold_role, grammar,
    models::Models,
    parse::parse,
    problems::{File, Problems},
};
use crate::environment::Environment;

/// What the spec and `config.toml` said of providers and models. Stored with the team, without comments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelSettings {
    spec: String,
    config: String,
    /// The places of the members that name their own model.
    own: Vec<usize>,
}

/// What `resume` and `continue` bring.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ModelChange {
    /// Each `[ROLE=]PROVIDER/MODEL`.
    pub choices: Vec<String>,
    config: String,
}

impl ModelSettings {
    /// Both have been checked.
    pub fn of(spec: &Source, config: Option<&Source>) -> Self {
        let table = |source: &Source| source.text.parse::<toml::Table>().unwrap_or_default();
        let spec = table(spec);
        let members = spec.get("members").and_then(toml::Value::as_array).into_iter().flatten().enumerate();
        let own = members.filter(|(_, member)| member.get("model").is_some()).map(|(place, _)| place).collect();
        Self { spec: about_models(spec), config: about_models(config.map(table).unwrap_or_default()), own }
    }
}

impl ModelChange {
    pub fn new(choices: Vec<String>, config: Option<&Source>) -> Result<Self, String> {
        let Some(source) = config else { return Ok(Self { choices, config: String::new() }) };
        let mut problems = Problems::default();
        parse(&source.text, File::Config, grammar::CONFIG, &mut problems);
        refuse(problems, source)?;
        Ok(Self { choices, config: about_models(source.text.parse().unwrap_or_default()) })
    }

    /// The spec with the chosen models, and the others as `config.toml` has them now. `None` if nothing changes.
    /// A team that state format 1 stored has no `settings`.
    pub fn apply(
        &self,
        spec: &TeamSpec,
        settings: Option<&ModelSettings>,
        environment: &Environment,
    ) -> Result<Option<(TeamSpec, Option<ModelSettings>)>, String> {
        let has_new_config = settings.is_some_and(|settings| settings.config != self.config);
        if self.choices.is_empty() && !has_new_config {
            return Ok(None);
        }
        let mut chosen = vec![None; spec.members.len()];
        // Those for all come first, so that one for a role wins.
        let mut choices: Vec<_> = self
            .choices
            .iter()
            .map(|it| {
                it.split_once('=')
                    .filter(|(role, _)| !role.contains('/'))
                    .map_or((None, &**it), |(role, model)| (Some(role), model))
            })
            .collect();
        choices.sort_by_key(|(role, _)| role.is_some());
        for (role, model) in choices {
            let is_meant = |place: &usize| match role {
                Some(role) => fold_role(role) == fold_role(&spec.members[*place].role),
                None => settings.is_none_or(|settings| !settings.own.contains(place)),
            };
            let places: Vec<_> = (0..spec.members.len()).filter(is_meant).collect();
            if places.is_empty() {
                let roles: Vec<_> = spec.members.iter().map(|member| member.role.as_str()).collect();
                let why =
                    role.map_or("every member names its own model".into(), |role| format!("there is no role {role:?}"));
                return Err(format!("{why}; write --model ROLE=PROVIDER/MODEL, with one of: {}", roles.join(", ")));
            }
            places.into_iter().for_each(|place| chosen[place] = Some(model));
        }

        let mut problems = Problems::default();
        let texts = [(&*self.config, File::Config), (settings.map_or("", |it| &it.spec), File::Spec)];
        let files: Vec<_> =
            texts.iter().filter_map(|(text, file)| parse(text, *file, grammar::CONFIG, &mut problems)).collect();
        let (mut models, mut revised) =
            (Models::new(&Vec::from_iter(&files), environment, &mut problems), spec.clone());
        for (member, chosen) in revised.members.iter_mut().zip(chosen) {
            if let Some(model) = chosen.or(has_new_config.then_some(&*member.model.clone())) {
                member.model = models.take(model, None, "from --model or the team", &mut problems);
                member.ceiling = models.ceiling(&member.model).map_or(member.ceiling, |most| most.min(member.ceiling));
            }
        }
        refuse(problems, &Source { name: "config.toml".into(), file: None, text: String::new() })?;
        for (name, mut model) in models.into_used() {
            // A conversation moves to another address only when `config.toml` says so, never for this shell's variables.
            let provider = &model.provider.name;
            let is_moved =
                address_in(&self.config, provider) != settings.and_then(|it| address_in(&it.config, provider));
            if let Some(old) = spec.models.values().find(|it| it.provider.name == *provider && !is_moved)
                && old.provider.base_url != model.provider.base_url
            {
                // The format can follow from the address.
                (model.provider.base_url, model.provider.api) = (old.provider.base_url.clone(), old.provider.api);
            }
            // The key that the team holds goes only to the address that it came with.
            let is_known = spec.models.values().any(|it| {
                (&it.provider.base_url, &it.provider.api_key_env)
                    == (&model.provider.base_url, &model.provider.api_key_env)
            });
            if let Some(key) =
                model.provider.api_key_env.as_ref().filter(|key| !is_known && environment.get(key).is_none())
            {
                return Err(format!("{key} is not set, and {name} needs it; run `export {key}=…` first"));
            }
            revised.models.insert(name, model);
        }
        revised.models.retain(|name, _| revised.members.iter().any(|member| member.model == *name));
        Ok(Some((revised, settings.map(|it| ModelSettings { config: self.config.clone(), ..it.clone() }))))
    }
}

fn address_in(config: &str, provider: &str) -> Option<toml::Value> {
    config.parse::<toml::Table>().ok()?.get("providers")?.get(provider)?.get("base_url").cloned()
}

fn about_models(mut table: toml::Table) -> String {
    table.retain(|key, _| matches!(key, "providers" | "models"));
    table.to_string()
}

fn refuse(mut problems: Problems, config: &Source) -> Result<(), String> {
    if problems.errors.count == 0 {
        return Ok(());
    }
    problems.errors.shown.iter_mut().for_each(|it| it.place = None);
    let report = Report::new(annotate_snippets::Level::ERROR, problems.errors, config, Some(config));
    Err(report.sentences().collect::<Vec<_>>().join("\n"))
}
