//! `init`: writes a first spec, from one of the files in `examples/`.

mod languages;
mod project;
mod python;

use std::{
    fs::{self, OpenOptions},
    io::{self, Write},
    path::Path,
};

use self::project::{Commands, Project};
use super::{
    arguments::{InitArgs, Template},
    context::Context,
    error::{Error, Exit, Result},
};

impl Template {
    fn text(self) -> &'static str {
        match self {
            Self::Research => include_str!("../../../examples/research.toml"),
            Self::Code => include_str!("../../../examples/code.toml"),
            Self::Review => include_str!("../../../examples/review.toml"),
            Self::Confidential => include_str!("../../../examples/confidential.toml"),
        }
    }

    /// How to run the spec in `file`.
    fn command(self, file: &str) -> String {
        let run = format!("triggerfish-team run {}", shlex::try_quote(file).unwrap_or(file.into()));
        match self {
            Self::Research | Self::Confidential => run,
            Self::Code => format!("{run} --worktree"),
            Self::Review => format!("git diff main... | {run} --input diff=-"),
        }
    }
}

pub fn run(args: InitArgs, context: &Context) -> Result<Exit> {
    let mut spec = args.template.text().to_owned();
    if matches!(args.template, Template::Code) {
        match languages::commands(Project(&context.cwd()?)) {
            Some(commands) => spec = with_commands(&spec, &commands),
            None => context.output.warning(
                "no known kind of project is here; set `verify` to the command that runs your tests, and `setup` to \
                 the one that fetches what they need",
            ),
        }
    }
    if let Some(task) = &args.task {
        spec = with_task(&spec, task.trim())?;
    }
    if args.output == Path::new("-") {
        context.output.result(&spec)?;
        return Ok(Exit::Done);
    }
    let file = args.output.display().to_string();
    write(&args.output, &spec, args.force).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => {
            Error::failed(format!("{file} exists; name another file with --output, or replace it with --force"))
        }
        _ => Error::io(format!("write {file}"), &error),
    })?;
    let first = if args.task.is_some() { "Start the team" } else { "Read its task, then start the team" };
    context.output.note(&format!("Wrote {file}. {first} with: {}", args.template.command(&file)));
    Ok(Exit::Done)
}

fn write(path: &Path, spec: &str, replace: bool) -> io::Result<()> {
    if replace {
        return fs::write(path, spec);
    }
    OpenOptions::new().write(true).create_new(true).open(path)?.write_all(spec.as_bytes())
}

/// The template has each of the two settings on one line.
fn with_commands(template: &str, commands: &Commands) -> String {
    let setting = |key: &str, script: &str| format!("{key} = {}\n", toml::Value::from(script));
    let replace = |line: &str| match (line.split_once(" = "), &commands.setup[..]) {
        (Some(("setup", _)), []) => String::new(),
        (Some(("setup", _)), [only]) => setting("setup", only),
        (Some(("setup", _)), lines) => setting("setup", &(lines.join("\n") + "\n")),
        (Some(("verify", _)), _) => setting("verify", &commands.verify),
        _ => line.into(),
    };
    template.split_inclusive('\n').map(replace).collect()
}

/// Replaces the value alone, so that the template's comments stay.
fn with_task(template: &str, task: &str) -> Result<String> {
    #[derive(serde::Deserialize)]
    struct Task {
        task: toml::Spanned<String>,
    }
    if task.is_empty() {
        return Err(Error::usage("--task is blank; say what the team is to do"));
    }
    let old: Task = toml::from_str(template).map_err(|error| Error::failed(format!("bad template: {error}")))?;
    let mut spec = template.to_owned();
    spec.replace_range(old.task.span(), &toml::Value::from(task).to_string());
    Ok(spec)
}
