//! Running git so that it starts no program that a member could have written.

use std::{
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use tokio::{io::AsyncWriteExt, process::Command};

use crate::environment::Environment;

/// Enough to check out a large repository. A named pipe in place of a `.gitignore` would hold git for ever.
const PATIENCE: Duration = Duration::from_secs(600);
/// The user's own settings may point at scripts in the tree, as `core.hooksPath = .husky` does.
const SETTINGS: [&str; 4] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.ignoreStat=false", "core.quotePath=false"];
const CONFIG_VARIABLES: [&str; 4] =
    ["XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

#[derive(Clone)]
pub struct Git {
    variables: Vec<(String, OsString)>,
    options: Vec<OsString>,
}

impl Git {
    /// Finds its repository from a folder that no member has written to.
    pub fn inside(folder: &Path, environment: &Environment) -> Self {
        let passed = [environment.ordinary(), environment.network(), environment.only(CONFIG_VARIABLES)];
        let passed = passed.iter().flat_map(Environment::iter);
        let variables =
            passed.map(|(name, value)| (name.into(), if name == "PATH" { absolute_only(value) } else { value.into() }));
        let git = Self { variables: variables.collect(), options: vec!["-C".into(), folder.into()] };
        SETTINGS.into_iter().fold(git, Self::setting)
    }

    /// Is told where its repository is, so that a `.git` among the files counts for nothing.
    pub fn exactly(git_dir: &Path, files: Option<&Path>, environment: &Environment) -> Self {
        let mut git = Self::inside(files.unwrap_or(git_dir), environment);
        git.options.extend(["--git-dir".into(), git_dir.into()]);
        git.options.extend(files.into_iter().flat_map(|files| ["--work-tree".into(), files.into()]));
        git
    }

    pub fn setting(mut self, setting: impl Into<OsString>) -> Self {
        self.options.extend(["-c".into(), setting.into()]);
        self
    }

    /// Every setting in force, as name and value.
    pub async fn config(&self) -> Result<Vec<(String, String)>, String> {
        let listed = self.text(&["config", "--list", "-z"]).await?;
        let entries = listed.split_terminator('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "")));
        Ok(entries.map(|(name, value)| (name.into(), value.into())).collect())
    }

    pub async fn text(&self, args: &[&str]) -> Result<String, String> {
        Ok(String::from_utf8_lossy(&self.run(args, &[]).await?).trim_end().to_owned())
    }

    /// The path that `rev-parse` gives for this option.
    pub async fn path(&self, option: &str) -> Result<PathBuf, String> {
        let mut line = self.run(&["rev-parse", "--path-format=absolute", option], &[]).await?;
        line.pop();
        Ok(OsString::from_vec(line).into())
    }

    /// Gives stdout, or what git said on failing.
    pub async fn run(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>, String> {
        let mut command = Command::new("git");
        command.args(&self.options).args(args).env_clear().envs(self.variables.iter().cloned());
        // Without optional locks, `status` leaves the user's index as it is.
        command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_TERMINAL_PROMPT", "0")]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().map_err(|error| format!("git could not be run ({error}); is it on PATH?"))?;
        let stdin = child.stdin.take();
        // If git stops reading, its exit status says why.
        let feed = async { stdin?.write_all(input).await.ok() };
        let finished = tokio::time::timeout(PATIENCE, async { tokio::join!(child.wait_with_output(), feed).0 }).await;
        let output = finished.map_err(|_| format!("git took more than {} seconds", PATIENCE.as_secs()))?;
        match output.map_err(|error| format!("git's output could not be read: {error}"))? {
            output if output.status.success() => Ok(output.stdout),
            output => Err(format!("git says: {}", String::from_utf8_lossy(&output.stderr).trim())),
        }
    }
}

/// A relative entry would find programs among the members' files.
fn absolute_only(path: &str) -> OsString {
    std::env::join_paths(std::env::split_paths(path).filter(|folder| folder.is_absolute())).unwrap_or_default()
}

/// The settings that turn off configured filters and hooks, whose commands run among the members' files.
///
/// Git LFS stays, since it runs nothing from there. A filter that is `required`, as those that encrypt are, stays
/// required: git then refuses a changed file rather than commit it unfiltered.
pub fn disarming(config: &[(String, String)]) -> Vec<String> {
    let off = |(name, value): &(String, String)| {
        let (driver, key) = name.rsplit_once('.')?;
        match (driver.split_once('.')?.0, key) {
            ("filter", "clean" | "process") if !value.starts_with("git-lfs ") => Some(format!("{name}=")),
            ("hook", "command") => Some(format!("{driver}.enabled=false")),
            _ => None,
        }
    };
    config.iter().filter_map(off).collect()
}
