//! Which model a team gets, and what the files say of each model.

use std::{collections::BTreeMap, fmt};

use super::{
    ModelSpec, Overrides, Price, ProviderSpec,
    problems::{File, Problems, Span, nearest, quoted},
    providers::{OLLAMA, Providers, layered},
    report::is_control,
    tree::{Node, Value},
};
use crate::{classification::Level, environment::Environment};

pub const MODEL_VARIABLE: &str = "TRIGGERFISH_TEAM_MODEL";
/// The parts of a request that the team's rules, prices and parsers depend on.
const OWN_PARAMS: &[&str] = &["model", "messages", "input", "contents", "tools", "stream"];

/// The model of the members that name none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelChoice {
    /// `PROVIDER/MODEL`.
    pub model: String,
    pub origin: ModelOrigin,
}

/// In the order in which they are tried.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModelOrigin {
    Option,
    Spec,
    Variable,
    Config,
    /// The default of the provider whose key is in this variable.
    Key(String),
    Ollama,
}

impl fmt::Display for ModelOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Option => f.write_str("from --model"),
            Self::Spec => f.write_str("from the spec"),
            Self::Variable => write!(f, "from {MODEL_VARIABLE}"),
            Self::Config => f.write_str("from config.toml"),
            Self::Key(variable) => write!(f, "the default, as {variable} is set"),
            Self::Ollama => f.write_str("found in the running Ollama"),
        }
    }
}

pub(super) struct Models<'a> {
    providers: Providers<'a>,
    tables: BTreeMap<String, Node>,
    environment: &'a Environment,
    /// Those that have been asked for; none where an error has been reported.
    used: BTreeMap<String, Option<ModelSpec>>,
}

impl<'a> Models<'a> {
    pub fn new(files: &[&Node], environment: &'a Environment, problems: &mut Problems) -> Self {
        let providers = Providers::new(files, environment, problems);
        let tables = layered(files, "models", fold, problems);
        let models = Self { providers, tables, environment, used: BTreeMap::new() };
        for (name, table) in &models.tables {
            // `config.toml` may describe a model whose provider only some specs have.
            if table.place.file == File::Spec || !name.contains('/') {
                models.check_name(name, Some(table.place), "", problems);
            }
            for param in params(table).keys().filter(|param| OWN_PARAMS.contains(&param.as_str())) {
                let message = format!("`params` can't set `{param}`, which every request fills in itself");
                problems.error(table.place_of("params"), message, "remove it");
            }
        }
        models
    }

    /// The first model that anything names. `files` ends with the spec.
    pub fn choose(&self, files: &[&Node], overrides: &Overrides) -> Option<(ModelChoice, Option<Span>)> {
        let given = |model: &str, origin, place| (ModelChoice { model: fold(model), origin }, place);
        let in_file = |file, origin| {
            let node = files.iter().find(|root| root.place.file == file)?.get("model")?;
            Some(given(node.as_text()?, origin, Some(node.place)))
        };
        (overrides.model.as_deref().map(|model| given(model, ModelOrigin::Option, None)))
            .or_else(|| in_file(File::Spec, ModelOrigin::Spec))
            .or_else(|| Some(given(self.environment.get(MODEL_VARIABLE)?, ModelOrigin::Variable, None)))
            .or_else(|| in_file(File::Config, ModelOrigin::Config))
            .or_else(|| self.providers.default_model().map(|(model, key)| given(&model, ModelOrigin::Key(key), None)))
            .or_else(|| {
                Some(given(&format!("{OLLAMA}/{}", overrides.ollama_model.as_ref()?), ModelOrigin::Ollama, None))
            })
    }

    /// Checks a model's name and takes it into the team. `origin` stands in for a place, where there is none.
    pub fn take(&mut self, model: &str, place: Option<Span>, origin: &str, problems: &mut Problems) -> String {
        let model = fold(model);
        if self.check_name(&model, place, origin, problems) && !self.used.contains_key(&model) {
            self.used.insert(model.clone(), self.resolve(&model, problems));
        }
        model
    }

    /// The most that the model's provider may be sent.
    pub fn ceiling(&self, model: &str) -> Option<Level> {
        self.providers.ceiling(model.split_once('/')?.0)
    }

    /// Where to look for a model, if nothing names one.
    pub fn ollama(&self, problems: &mut Problems) -> Option<ProviderSpec> {
        self.providers.resolve(OLLAMA, problems)
    }

    pub fn into_used(self) -> BTreeMap<String, ModelSpec> {
        self.used.into_iter().filter_map(|(name, model)| Some((name, model?))).collect()
    }

    /// Whether it is `PROVIDER/MODEL`, of a provider that there is.
    pub fn check_name(&self, model: &str, place: Option<Span>, origin: &str, problems: &mut Problems) -> bool {
        let model = &fold(model);
        let named = if place.is_some() { quoted(model) } else { format!("{} ({origin})", quoted(model)) };
        match model.split_once('/').filter(|(_, name)| !name.is_empty() && !name.contains(is_control)) {
            Some((provider, _)) if self.providers.has(provider) => return true,
            Some((provider, _)) => {
                let suggestion = problems.suggest(provider, self.providers.names());
                let is_typo = !problems.is_full() && nearest(provider, self.providers.names()).is_some();
                let fix = if is_typo { suggestion } else { format!("{suggestion}, or add a [providers.NAME] table") };
                problems.error(place, format!("the model {named} has an unknown provider"), fix);
            }
            None => {
                let fix = "put the provider first, as in \"anthropic/claude-sonnet-5-5\" or \"ollama/qwen3:8b\"";
                problems.error(place, format!("the model {named} is not PROVIDER/MODEL"), fix);
            }
        }
        false
    }

    fn resolve(&self, model: &str, problems: &mut Problems) -> Option<ModelSpec> {
        let (provider, name) = model.split_once('/')?;
        let table = self.tables.get(model);
        Some(ModelSpec {
            provider: self.providers.resolve(provider, problems)?,
            name: name.into(),
            context_window: table.and_then(|table| table.count("context_window")),
            price: table.and_then(|table| price(table.get("usd_per_million_tokens")?)),
            params: table.map(params).unwrap_or_default(),
            guided: table.and_then(|table| table.flag("guided")),
        })
    }
}

/// A provider's name is read in any letter case. A model's is the provider's business.
fn fold(model: &str) -> String {
    match model.split_once('/') {
        Some((provider, name)) => format!("{}/{}", provider.trim().to_lowercase(), name.trim()),
        None => model.trim().into(),
    }
}

fn price(table: &Node) -> Option<Price> {
    let input = table.dollars("input")?;
    Some(Price { input, cached: table.dollars("cached").unwrap_or(input), output: table.dollars("output")? })
}

fn params(table: &Node) -> serde_json::Map<String, serde_json::Value> {
    match table.get("params").map(|params| &params.value) {
        Some(Value::Json(params)) => params.clone(),
        _ => serde_json::Map::new(),
    }
}
