//! From a spec's text to a team, by way of every check.

use std::{collections::BTreeMap, path::PathBuf};

use annotate_snippets::Level as Severity;

use super::{
    Budget, MAX_TEXT_BYTES, ModelChoice, ModelOrigin, ProviderSpec, Report, Source, TeamSpec, Timing, ToolGroup,
    advice,
    files::{self, Folders, PromptFiles},
    grammar,
    labels::{self, FileLevels},
    members::{self, DEFAULT_CEILING, Offer},
    models::Models,
    parse::parse,
    plain_name,
    problems::{File, Problems},
    sandbox, servers,
    tree::Node,
};
use crate::environment::Environment;

/// What a spec is read in.
#[derive(Clone)]
pub struct Surroundings {
    pub environment: Environment,
    /// Where the command was run; absolute.
    pub folder: PathBuf,
    /// The user's `config.toml`.
    pub config: Option<Source>,
}

/// What a command adds to a spec.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub task: Option<String>,
    pub model: Option<String>,
    /// The last resort: a model that was found in a running Ollama.
    pub ollama_model: Option<String>,
}

/// A spec without errors. It may still lack a model.
#[derive(Debug)]
pub struct Draft {
    pub name: String,
    pub roles: Vec<String>,
    /// If a member has no model and nothing names one: the Ollama to ask for [`Overrides::ollama_model`].
    pub team: Result<TeamSpec, ProviderSpec>,
    /// None if every member names its own model, or none was found.
    pub choice: Option<ModelChoice>,
    pub warnings: Report,
}

/// Reads only the files that the spec names, and reaches no network.
pub fn check(source: &Source, around: &Surroundings, overrides: &Overrides) -> Result<Draft, Report> {
    let mut problems = Problems::default();
    let spec = parse(&source.text, File::Spec, grammar::SPEC, &mut problems);
    let config = around.config.as_ref().map(|config| parse(&config.text, File::Config, grammar::CONFIG, &mut problems));
    let built = match (&spec, &config) {
        (None, _) | (_, Some(None)) => None,
        (Some(spec), _) => {
            let files: Vec<_> = config.iter().flatten().chain([spec]).collect();
            Some(Builder { source, around, overrides, spec, files: &files }.build(&mut problems))
        }
    };
    let report = |severity, tally| Report::new(severity, tally, source, around.config.as_ref());
    match built.filter(|_| problems.errors.count == 0) {
        Some((team, choice, ollama)) => {
            let roles = team.members.iter().map(|member| member.role.clone()).collect();
            Ok(Draft {
                name: team.name.clone(),
                roles,
                team: ollama.map_or(Ok(team), Err),
                choice,
                warnings: report(Severity::WARNING, problems.warnings),
            })
        }
        None => Err(report(Severity::ERROR, problems.errors)),
    }
}

/// Puts stand-ins where there are errors, so what it builds is good only if there were none.
struct Builder<'a> {
    source: &'a Source,
    around: &'a Surroundings,
    overrides: &'a Overrides,
    spec: &'a Node,
    /// `config.toml`, if there is one, and then the spec.
    files: &'a [&'a Node],
}

impl Builder<'_> {
    fn build(&self, problems: &mut Problems) -> (TeamSpec, Option<ModelChoice>, Option<ProviderSpec>) {
        let spec = self.spec;
        let folders = Folders::new(self.source, self.around);
        let workspace = files::workspace(spec, &folders, problems);
        let labels = labels::read(spec, &workspace, problems);
        let files =
            PromptFiles { workspace: &workspace, folders: &folders, levels: FileLevels::new(&workspace, &labels) };
        let instructions = files.instructions(spec, problems);
        let (result_schema, schema_file) = files.result_schema(spec, problems).unzip();
        let read_from = [Some(self.source), self.around.config.as_ref()].map(|source| source?.file.clone());

        let mut servers = servers::read(self.files, &folders, problems);
        let mut models = Models::new(self.files, &self.around.environment, problems);
        let choice = self.team_model(&mut models, problems);
        let ceiling = spec.level("classification_ceiling");
        let model = choice.as_ref().map_or("", |choice| &choice.model);
        let members = members::read(
            spec,
            Offer { workspace: &workspace, ceiling, model, models: &mut models, servers: &servers },
            problems,
        );
        let lacks_model = members.iter().any(|member| member.model.is_empty());
        let ollama = lacks_model.then(|| models.ollama(problems)).flatten();
        let used_servers = members.iter().flat_map(|member| &member.tools).map(ToolGroup::name);
        let mcp_servers = used_servers.filter_map(|name| Some((name.into(), servers.remove(name)??))).collect();

        let team = TeamSpec {
            name: plain_name(spec.text("name").unwrap_or_default()),
            task: self.task(problems),
            ceiling: members.iter().map(|member| member.ceiling).fold(ceiling.unwrap_or(DEFAULT_CEILING), Ord::max),
            members,
            models: models.into_used(),
            timing: timing(spec),
            interactive: spec.flag("interactive").unwrap_or_default(),
            drops_conversations: self.files.iter().rev().find_map(|file| file.flag("keep_conversations"))
                == Some(false),
            budget: spec.get("budget").map(budget).unwrap_or_default(),
            sources: read_from.into_iter().chain(schema_file).flatten().filter(|it| it.to_str().is_some()).collect(),
            instructions,
            inputs: BTreeMap::new(),
            input_files: BTreeMap::new(),
            setup: sandbox::setup(spec),
            verify: sandbox::verify(spec, &workspace, labels.default, problems),
            result_schema,
            mcp_servers,
            sandbox: sandbox::read(spec, &folders, problems),
            labels,
            workspace,
        };
        sandbox::refuse_empty_promises(spec, &team, problems);
        advice::give(spec, &team, problems);
        (team, choice, ollama)
    }

    fn task(&self, problems: &mut Problems) -> String {
        let Some(task) = self.overrides.task.as_deref().map(str::trim) else {
            return self.spec.text("task").unwrap_or_default().into();
        };
        if task.is_empty() || task.len() > MAX_TEXT_BYTES {
            problems.error(None, "--task is blank, or over 1 MiB", "say what the team is to do; data goes in --input");
        }
        task.into()
    }

    fn team_model(&self, models: &mut Models, problems: &mut Problems) -> Option<ModelChoice> {
        let (choice, place) = models.choose(self.files, self.overrides)?;
        let is_needed = self.spec.list("members").iter().any(|member| member.get("model").is_none());
        // The spec's own is checked even where it isn't used, since that is no reason for a slip to pass.
        if let Some(own) = self.spec.text("model").filter(|_| !is_needed || choice.origin != ModelOrigin::Spec) {
            models.check_name(own, Some(self.spec.place_of("model")), "", problems);
        }
        if is_needed {
            models.take(&choice.model, place, &choice.origin.to_string(), problems);
        } else if choice.origin == ModelOrigin::Option {
            let fix = "remove `model` from the members that should take the team's";
            problems.warn(None, "--model changes nothing, as every member names its own", fix);
        }
        is_needed.then_some(choice)
    }
}

fn timing(spec: &Node) -> Timing {
    let usual = Timing::default();
    Timing {
        idle_timeout: spec.seconds("idle_timeout_seconds").unwrap_or(usual.idle_timeout),
        max_lifetime: spec.seconds("max_lifetime_seconds").unwrap_or(usual.max_lifetime),
        grace: spec.seconds("grace_seconds").unwrap_or(usual.grace),
    }
}

fn budget(table: &Node) -> Budget {
    let (usual, cost) = (Budget::default(), table.dollars("max_cost_usd"));
    Budget {
        max_model_calls: table.count("max_model_calls").unwrap_or(usual.max_model_calls),
        max_tokens: table.count("max_tokens"),
        max_cost_usd: cost.unwrap_or(usual.max_cost_usd),
        needs_prices: cost.is_some(),
    }
}
