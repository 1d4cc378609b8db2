//! Providers: the built-in ones, under `config.toml`'s tables, under the spec's.

use std::{collections::BTreeMap, net::Ipv6Addr, time::Duration};

use url::{Host, Url};

use super::{
    Api, ProviderSpec,
    parse::web_address,
    problems::{Problems, nearest, quoted},
    tree::Node,
};
use crate::{classification::Level, environment::Environment};

const DEFAULT_CONCURRENCY: u32 = 16;
const DEFAULT_RETRIES: u32 = 8;
const DEFAULT_SILENCE: Duration = Duration::from_secs(300);
pub(super) const OLLAMA: &str = "ollama";

struct BuiltIn {
    name: &'static str,
    api: Api,
    url: &'static str,
    /// The variable with which the provider's own tools change the URL.
    url_variable: &'static str,
    /// The first of these that is set holds the key.
    key_variables: &'static [&'static str],
    default_model: Option<&'static str>,
}

/// In the order in which their keys are tried for a default model.
const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "anthropic",
        api: Api::Anthropic,
        url: "https://api.anthropic.com",
        url_variable: "ANTHROPIC_BASE_URL",
        key_variables: &["ANTHROPIC_API_KEY"],
        default_model: Some("claude-sonnet-5-5"),
    },
    BuiltIn {
        name: "openai",
        api: Api::OpenaiResponses,
        url: "https://api.openai.com/v1",
        url_variable: "OPENAI_BASE_URL",
        key_variables: &["OPENAI_API_KEY"],
        default_model: Some("gpt-6.1-sol"),
    },
    BuiltIn {
        name: "gemini",
        api: Api::Gemini,
        url: "https://generativelanguage.googleapis.com",
        url_variable: "GOOGLE_GEMINI_BASE_URL",
        key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
        default_model: Some("gemini-3.8-flash"),
    },
    BuiltIn {
        name: "openrouter",
        api: Api::OpenaiChat,
        url: "https://openrouter.ai/api/v1",
        url_variable: "OPENROUTER_BASE_URL",
        key_variables: &["OPENROUTER_API_KEY"],
        default_model: Some("anthropic/claude-sonnet-5.5"),
    },
    BuiltIn {
        name: OLLAMA,
        api: Api::Ollama,
        url: "http://127.0.0.1:11434",
        url_variable: "OLLAMA_HOST",
        key_variables: &[],
        default_model: None,
    },
];

/// The variables of which any one gives a team a default model.
pub fn key_variables() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().flat_map(|provider| provider.key_variables).copied()
}

fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN.iter().find(|provider| provider.name == name)
}

/// The tables under `key` in all files, later ones laid over earlier ones, by the name that `fold` gives.
pub(super) fn layered(
    files: &[&Node],
    key: &str,
    fold: fn(&str) -> String,
    problems: &mut Problems,
) -> BTreeMap<String, Node> {
    let mut tables = BTreeMap::<String, Node>::new();
    for (name, table) in files.iter().flat_map(|file| file.entries(key)) {
        match tables.get_mut(&fold(name)) {
            Some(lower) if lower.place.file == table.place.file => {
                problems.error(table.place, format!("`{key}` has {} twice", quoted(name)), "join the two tables");
            }
            Some(lower) => lower.overlay(table),
            None => drop(tables.insert(fold(name), table.clone())),
        }
    }
    tables
}

pub(super) struct Providers<'a> {
    /// By name in lower case, so that no spelling escapes a provider's ceiling.
    tables: BTreeMap<String, Node>,
    environment: &'a Environment,
}

impl<'a> Providers<'a> {
    pub fn new(files: &[&Node], environment: &'a Environment, problems: &mut Problems) -> Self {
        let tables = layered(files, "providers", |name| name.trim().to_lowercase(), problems);
        for (name, table) in tables.iter().filter(|(name, table)| built_in(name).is_none() && !table.is_invalid()) {
            if name.is_empty() || name.contains('/') {
                problems.error(
                    table.place,
                    format!("{} can't name a provider", quoted(name)),
                    "use a word with no slash",
                );
            }
            let missing: Vec<_> = ["api", "base_url"].into_iter().filter(|key| table.get(key).is_none()).collect();
            if !missing.is_empty() {
                let fix = match nearest(name, BUILT_IN.iter().map(|provider| provider.name)) {
                    Some(meant) => format!("did you mean the built-in provider `{meant}`?"),
                    None => "most servers take api = \"openai-chat\" and base_url = \"http://HOST:PORT/v1\"".into(),
                };
                problems.error(
                    table.place,
                    format!("provider {} needs `{}`", quoted(name), missing.join("` and `")),
                    fix,
                );
            }
        }
        Self { tables, environment }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        let custom = self.tables.keys().map(String::as_str).filter(|name| built_in(name).is_none());
        BUILT_IN.iter().map(|provider| provider.name).chain(custom)
    }

    pub fn has(&self, name: &str) -> bool {
        built_in(name).is_some() || self.tables.contains_key(name)
    }

    pub fn ceiling(&self, name: &str) -> Option<Level> {
        self.tables.get(name)?.level("classification_ceiling")
    }

    /// The default model of the first provider whose key is set, and that key's variable.
    pub fn default_model(&self) -> Option<(String, String)> {
        BUILT_IN.iter().find_map(|provider| {
            let variable = self.key_variable(provider.name).filter(|name| self.environment.get(name).is_some())?;
            Some((format!("{}/{}", provider.name, provider.default_model?), variable.into()))
        })
    }

    fn key_variable(&self, name: &str) -> Option<&str> {
        self.tables.get(name).and_then(|table| table.text("api_key_env")).or_else(|| {
            let usual = built_in(name)?.key_variables;
            usual.iter().find(|variable| self.environment.get(variable).is_some()).or(usual.first()).copied()
        })
    }

    /// None where an error has been reported.
    pub fn resolve(&self, name: &str, problems: &mut Problems) -> Option<ProviderSpec> {
        let (table, built_in) = (self.tables.get(name), built_in(name));
        let base_url = table.and_then(|table| table.url("base_url")).or_else(|| self.usual_url(built_in?, problems))?;
        let api = match table.and_then(|table| table.text("api")) {
            Some(word) => serde_json::from_value(word.into()).ok()?,
            None => built_in?.api_at(&base_url),
        };
        let count = |key| table.and_then(|table| table.count(key)).and_then(|count| u32::try_from(count).ok());
        Some(ProviderSpec {
            name: name.into(),
            api,
            base_url,
            api_key_env: self.key_variable(name).map(String::from),
            max_concurrency: count("max_concurrency").unwrap_or(DEFAULT_CONCURRENCY),
            max_retries: count("max_retries").unwrap_or(DEFAULT_RETRIES),
            silence_timeout: table
                .and_then(|table| table.seconds("silence_timeout_seconds"))
                .unwrap_or(DEFAULT_SILENCE),
        })
    }

    fn usual_url(&self, provider: &BuiltIn, problems: &mut Problems) -> Option<Url> {
        let url = match self.environment.get(provider.url_variable) {
            Some(host) if provider.api == Api::Ollama => web_address(&ollama_address(host)).map(reachable),
            set => web_address(set.unwrap_or(provider.url).trim()),
        };
        url.map_err(|(fault, fix)| problems.error(None, format!("{} {fault}", provider.url_variable), fix)).ok()
    }
}

impl BuiltIn {
    /// Most servers that stand in for OpenAI speak only its older format.
    fn api_at(&self, url: &Url) -> Api {
        match self.api {
            Api::OpenaiResponses if !url.domain().is_some_and(|host| host.ends_with(".openai.com")) => Api::OpenaiChat,
            api => api,
        }
    }
}

/// `OLLAMA_HOST` as Ollama reads it: each of scheme, host and port may be left out, and a scheme brings its own port.
fn ollama_address(variable: &str) -> String {
    let text = variable.trim().trim_matches(['"', '\'']).trim();
    let (scheme, rest, usual_port) = match text.split_once("://") {
        Some((scheme, rest)) => (scheme, rest, ""),
        None if text == "ollama.com" => ("https", text, ""),
        None => ("http", text, ":11434"),
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let authority = match authority.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        Ok(address) => format!("[{address}]{usual_port}"),
        Err(_) => {
            let host = if authority.is_empty() || authority.starts_with(':') { "127.0.0.1" } else { "" };
            format!("{host}{authority}{}", if authority.contains(':') { "" } else { usual_port })
        }
    };
    format!("{scheme}://{authority}/{path}")
}

/// The same variable tells the server where to listen, so it is often "every address", which is none to connect to.
fn reachable(mut url: Url) -> Url {
    let loopback = match url.host() {
        Some(Host::Ipv4(address)) if address.is_unspecified() => std::net::Ipv4Addr::LOCALHOST.into(),
        Some(Host::Ipv6(address)) if address.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        _ => return url,
    };
    // It fails only for a URL that can have no host.
    let _ = url.set_ip_host(loopback);
    url
}
