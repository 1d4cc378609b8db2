//! What `create` and `run` share: from their arguments to the team that the daemon is asked for.

use std::{io, path::Path};

use super::{
    arguments::LaunchArgs,
    context::Context,
    error::{Error, Result},
    text,
};
use crate::{
    launch::{self, Launch, Obstacle},
    protocol::{NewTeam, NewWorktree},
    spec::{self, Overrides, Source, Surroundings, Unreadable},
};

const STDIN: &str = "-";

/// Reads the spec and the inputs, and says on stderr which model it took.
pub async fn new_team(args: LaunchArgs, by_run: bool, context: &Context) -> Result<NewTeam> {
    let from_stdin = args.input.iter().filter(|input| input.file.is_none()).count();
    if from_stdin + usize::from(args.spec == Path::new(STDIN)) > 1 {
        return Err(Error::usage(
            "only one of the spec and the inputs can come from stdin; name a file for the others",
        ));
    }
    let overrides = Overrides { task: args.task, model: args.model, ollama_model: None };
    let Launch { mut spec, model_settings, model_note, warnings } =
        launch::prepare(&read_spec(&args.spec, context)?, &surroundings(context)?, overrides).await?;
    if !warnings.is_empty() {
        context.output.diagnostics(&warnings.to_string());
    }
    let stdin = if from_stdin > 0 { context.stdin_for("the input") } else { io::stdin() };
    for warning in spec::attach_inputs(&mut spec, &args.input, stdin).map_err(Error::usage)? {
        context.output.warning(&warning);
    }
    context.output.note(&model_note);
    if let Some(setup) = &spec.setup {
        context.output.note(&format!("Setup: {}", text::clipped(&setup.command, 200)));
    }
    Ok(NewTeam {
        spec,
        model_settings,
        by_run,
        key: args.key,
        worktree: args.worktree.then_some(NewWorktree { from: args.from }),
    })
}

pub fn read_spec(path: &Path, context: &Context) -> Result<Source> {
    let read = if path == Path::new(STDIN) {
        Source::from_stream("<stdin>", context.stdin_for("the spec"))
    } else {
        Source::read(path)
    };
    read.map_err(|error| match error.cause.kind() {
        io::ErrorKind::NotFound => Error::usage(format!("{error}; `triggerfish-team init` writes a first spec")),
        _ => error.into(),
    })
}

pub fn surroundings(context: &Context) -> Result<Surroundings> {
    let config = Source::read_optional(&context.home.config_file())?;
    Ok(Surroundings { environment: context.environment.clone(), folder: context.cwd()?, config })
}

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        Self::usage(error.to_string())
    }
}

impl From<Obstacle> for Error {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Spec(errors) => Self::diagnostics(errors.to_string()),
            Obstacle::NoModel { .. } | Obstacle::Unset(_) => Self::usage(obstacle.to_string()),
        }
    }
}
