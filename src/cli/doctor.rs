//! `doctor`: tries what a team needs, with the code that a team would use, and says how to fix what fails.

use std::{collections::HashSet, io, os::unix::fs::MetadataExt, path::Path, sync::Arc, time::Duration};

use futures::future::join_all;
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    arguments::DoctorArgs,
    context::Context,
    error::{Error, Exit, Result},
    launch::{read_spec, surroundings},
    render::{Tone, figures},
    text,
};
use crate::{
    changes::Changes,
    classification::{Clearance, Labelled},
    conversation::{Message, Prompt},
    environment::Environment,
    files,
    launch::{self, Launch, Obstacle},
    provider::{Call, Failure, Model, ModelInfo, Progress, Providers},
    spec::{self, ModelSpec, Overrides, SandboxMode, Source, Surroundings, TeamSpec},
    tools::{Rehearsal, Setup, Toolbox},
};

/// Stands in for a spec, so that the default model is found as any team's would be.
const PLAIN_TEAM: &str = r#"
name = "doctor"
task = "None."
instructions = []
verify = "true"
members = [{ role = "lead", description = "Leads.", is_lead = true }]
"#;
/// Long enough for Ollama to load a model.
const MODEL_PATIENCE: Duration = Duration::from_secs(90);

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// It matters only to some teams.
    Warning,
    Failed,
}

impl Finding {
    fn new(check: &'static str, outcome: std::result::Result<String, String>) -> Self {
        match outcome {
            Ok(detail) => Self { check, status: Status::Ok, detail },
            Err(detail) => Self { check, status: Status::Failed, detail },
        }
    }
}

pub async fn run(args: DoctorArgs, context: &Context) -> Result<Exit> {
    let around = surroundings(context)?;
    let source = args.spec.as_deref().map_or_else(plain_team, |path| read_spec(path, context))?;
    let mut report = Report { context, json: args.format.json, findings: Vec::new() };
    report.add(state(context).await)?;
    report.add(keys(&context.environment))?;
    match launch::prepare(&source, &around, Overrides { model: args.model, ..Overrides::default() }).await {
        Ok(Launch { spec, model_note, .. }) => {
            context.output.note(&model_note);
            let providers = Providers::default();
            let check = |(name, spec)| model(name, spec, &providers, &context.environment, args.no_call);
            for finding in join_all(spec.models.iter().map(|(name, spec)| (name.as_str(), spec)).map(check)).await {
                report.add(finding)?;
            }
            if args.spec.is_some() {
                tools(spec, context).await?.into_iter().try_for_each(|finding| report.add(finding))?;
            }
        }
        Err(obstacle @ Obstacle::Spec(_)) => return Err(obstacle.into()),
        Err(obstacle) => report.add(Finding::new("model", Err(obstacle.to_string())))?,
    }
    if args.spec.is_none() {
        report.add(sandbox(around, context).await?)?;
    }
    report.finish()
}

/// Prints each finding as it comes, since a model can take a while.
struct Report<'a> {
    context: &'a Context,
    json: bool,
    findings: Vec<Finding>,
}

impl Report<'_> {
    fn add(&mut self, finding: Finding) -> Result<()> {
        let output = &self.context.output;
        let (word, tone) = match finding.status {
            Status::Ok => ("ok     ", Tone::Good),
            Status::Warning => ("warning", Tone::Warning),
            Status::Failed => ("failed ", Tone::Bad),
        };
        if !self.json {
            let word = output.stdout.paint(tone.style(), word);
            output.data(&format!("{word} {:8} {}", finding.check, text::continued(&finding.detail)))?;
        }
        self.findings.push(finding);
        Ok(())
    }

    fn finish(self) -> Result<Exit> {
        let ok = self.findings.iter().all(|finding| finding.status != Status::Failed);
        if self.json {
            self.context.output.json(&json!({ "ok": ok, "checks": self.findings }))?;
        }
        Ok(if ok { Exit::Done } else { Exit::Failed })
    }
}

fn plain_team() -> Result<Source> {
    Ok(Source::from_stream("doctor", PLAIN_TEAM.as_bytes())?)
}

async fn state(context: &Context) -> Finding {
    let (home, config) = (&context.home, context.home.config_file());
    let outcome = async {
        let unusable = |error: io::Error| format!("{} can't be used: {error}", home.state().display());
        home.make_private().and_then(|()| tempfile::tempfile_in(home.state())).map_err(unusable)?;
        let daemon = match context.client().daemon_status().await.map_err(|error| error.message)? {
            Some(daemon) => {
                format!("the daemon runs, with {}", figures::counted(daemon.live_teams as u64, "live team"))
            }
            None => "the daemon starts when it is needed".into(),
        };
        let verb = if config.exists() { "are" } else { "may go" };
        let (folder, size) = (home.state().display(), figures::size(disk_usage(home.state())));
        Ok(format!("{folder} holds {size}; {daemon}\nyour settings {verb} in {}", config.display()))
    };
    Finding::new("state", outcome.await)
}

/// The bytes that the files under `folder` take on disk. Links are not followed, and a file with several names counts
/// once. What can't be read is skipped, since running teams add and remove files meanwhile.
fn disk_usage(folder: &Path) -> u64 {
    /// The unit of `st_blocks`, whatever the file system's own block size.
    const BLOCK_BYTES: u64 = 512;
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let files = entries.filter_map(|entry| entry.metadata().ok()).filter(|entry| entry.is_file());
    let mut linked = HashSet::new();
    files
        .filter(|file| file.nlink() == 1 || linked.insert((file.dev(), file.ino())))
        .map(|file| file.blocks() * BLOCK_BYTES)
        .sum()
}

fn keys(environment: &Environment) -> Finding {
    let set: Vec<_> = spec::key_variables().filter(|name| environment.get(name).is_some()).collect();
    let names = if set.is_empty() { "none".into() } else { set.join(", ") };
    Finding::new("keys", Ok(format!("set for built-in providers: {names}")))
}

async fn model(name: &str, spec: &ModelSpec, all: &Providers, environment: &Environment, no_call: bool) -> Finding {
    let outcome = async {
        let info = all.inspect(spec, environment).await?;
        if !no_call {
            greet(all.model(spec, &info, environment)?).await?;
        }
        Ok(format!("{name} {}; {}", if no_call { "was not called" } else { "answers" }, described(&info)))
    };
    Finding::new("model", outcome.await.map_err(|cause: String| format!("{name}: {cause}")))
}

/// Makes a test call, and disconnects at the first word to keep the cost low.
async fn greet(model: Model) -> std::result::Result<(), String> {
    let spoke = CancellationToken::new();
    let listener = spoke.clone();
    let messages = vec![Arc::new(Message::User("Say OK.".into()))];
    let call = Call {
        prompt: Prompt { system: "Answer in one word.".into(), tools: Arc::new([]), messages },
        format: None,
        max_output_tokens: None,
        withdraw: CancellationToken::new(),
        observe: Box::new(move |progress| {
            if matches!(progress, Progress::Text(text) if !text.is_empty()) {
                listener.cancel();
            }
        }),
    };
    let late = |_| format!("no answer in {} s; it may be slow, or rate-limited", MODEL_PATIENCE.as_secs());
    let outcome = tokio::time::timeout(MODEL_PATIENCE, spoke.run_until_cancelled(model.complete(call))).await;
    match outcome.map_err(late)?.and_then(|outcome| outcome.result.err()) {
        Some(Failure::Final(cause) | Failure::ContextFull(cause)) => Err(cause),
        Some(Failure::Withdrawn) | None => Ok(()),
    }
}

fn described(info: &ModelInfo) -> String {
    let context = info.context_window.map_or("unknown".into(), figures::compact);
    let price = info.price.map_or("price unknown".into(), |price| {
        format!("${} in and ${} out for a million tokens", price.input, price.output)
    });
    format!("context {context}, {price}{}", if info.guided { ", guided mode" } else { "" })
}

/// What `create` tries before it starts this team, and its `setup` and `verify` on the files as they are.
async fn tools(spec: TeamSpec, context: &Context) -> Result<Vec<Finding>> {
    let sandbox = match spec.sandbox.mode {
        _ if !spec.runs_commands() => "no sandbox is needed",
        SandboxMode::Os => "the sandbox holds",
        SandboxMode::None => "commands run without a sandbox",
    };
    let clearance = context.clearance_or(Clearance::FULL);
    if spec.setup.is_some() || spec.verify.is_some() {
        context.output.note("Running the spec's commands in a throwaway copy of the workspace");
    }
    let tried = with_toolbox(spec, context, async |toolbox| {
        let notes = toolbox.try_sandbox(clearance).await?;
        let rehearsal =
            toolbox.rehearse().await.map_err(|error| format!("the workspace could not be copied: {error}"))?;
        Ok((notes, rehearsal, toolbox.catalogue().await))
    });
    let (notes, Rehearsal { setup, verify }, catalogue) = match tried.await? {
        Ok(tried) => tried,
        Err(cause) => return Ok(vec![Finding::new("tools", Err(cause))]),
    };
    let tools = catalogue.map(|catalogue| {
        let offered =
            |(name, tools): (_, Vec<_>)| format!("{name} has {}", figures::counted(tools.len() as u64, "tool"));
        let servers = catalogue.mcp_tools.into_iter().map(offered);
        [sandbox.into()].into_iter().chain(servers).chain(notes).collect::<Vec<_>>().join("\n")
    });
    let shown = |output: Labelled<String>| {
        output.shown_to(clearance).cloned().unwrap_or_else(|| format!("[withheld: {}]", output.level()))
    };
    let setup = setup.map(|ran| Finding::new("setup", ran.map(|()| "it passes".into()).map_err(shown)));
    let verify = verify.map(|ran| match ran {
        Ok(()) => Finding::new("verify", Ok("it passes on the files as they are".into())),
        Err(output) => {
            let detail = format!(
                "it fails on the files as they are, which is fine if the team is to fix that:\n{}",
                shown(output)
            );
            Finding { check: "verify", status: Status::Warning, detail }
        }
    });
    Ok([Finding::new("tools", tools)].into_iter().chain(setup).chain(verify).collect())
}

/// Runs a command in an empty workspace.
async fn sandbox(around: Surroundings, context: &Context) -> Result<Finding> {
    let workspace = temporary_folder()?;
    let around =
        Surroundings { folder: workspace.path().into(), config: None, environment: around.environment.ordinary() };
    // No model is asked anything here, so any name will do.
    let overrides = Overrides { model: Some("ollama/none".into()), ..Overrides::default() };
    let spec = launch::prepare(&plain_team()?, &around, overrides).await?.spec;
    let tried = with_toolbox(spec, context, async |toolbox| {
        toolbox.try_sandbox(Clearance::FULL).await?;
        let rehearsal = toolbox.rehearse().await.map_err(|error| error.to_string())?;
        rehearsal
            .verify
            .unwrap_or(Ok(()))
            .map_err(|output| output.shown_to(Clearance::FULL).cloned().unwrap_or_default())
    });
    Ok(match tried.await? {
        Ok(()) => Finding::new("sandbox", Ok("commands run in it".into())),
        Err(cause) => {
            let detail = format!("teams with `shell` or `verify` can't start:\n{cause}");
            Finding { check: "sandbox", status: Status::Warning, detail }
        }
    })
}

async fn with_toolbox<T>(spec: TeamSpec, context: &Context, work: impl AsyncFnOnce(&Toolbox) -> T) -> Result<T> {
    // Not in /tmp, which may be small, and where a copy of the workspace could not share its data.
    let (state, environment, spec) = (context.home.state().to_owned(), context.environment.clone(), Arc::new(spec));
    let folder =
        context.home.make_private().and_then(|()| tempfile::Builder::new().prefix("doctor-").tempdir_in(&state));
    let folder = folder.or_else(|_| temporary_folder())?;
    let scratch = folder.path().join("scratch");
    let changes = Arc::new(Changes::untracked(&state, &scratch, &spec, &environment));
    let toolbox = Toolbox::new(Setup { spec, environment, state, scratch: scratch.clone(), changes });
    let outcome = work(&toolbox).await;
    toolbox.shut_down().await;
    files::remove_folder(&scratch).ok();
    Ok(outcome)
}

fn temporary_folder() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|error| Error::io("make a temporary folder", &error))
}
