//! Runs commands so that they reach only what they are given. A [`Plan`] says what that is, and knows nothing of
//! levels; bubblewrap or, on macOS, `sandbox-exec` enforces it.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod disk;
mod limits;
mod machine;
mod output;
mod probe;
mod process;
#[cfg(target_os = "linux")]
mod procfs;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "on Linux it is built only to be checked"))]
mod ps;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    process::Command,
};

#[cfg(target_os = "linux")]
use self::{bubblewrap as system, procfs as usage};
pub use self::{
    limits::Limits,
    machine::UNUSED_HOME,
    output::{End, Finished, run},
    probe::probe,
    process::ProcessTree,
};
#[cfg(not(target_os = "linux"))]
use self::{ps as usage, seatbelt as system};
use crate::environment::Environment;

/// Whether [`Place::Replaced`] shows its stand-in at the place's own path. If not, a command must be told the other.
pub const CAN_REPLACE: bool = cfg!(target_os = "linux");

/// All that a command can reach.
#[derive(Clone)]
pub struct Plan {
    /// By absolute path, with links resolved. A deeper place overrides those that hold it.
    pub places: BTreeMap<PathBuf, Place>,
    pub variables: BTreeMap<String, String>,
    pub network: bool,
    /// Where the command starts.
    pub folder: PathBuf,
    /// Folders that are shown at another path than their own: that path, and their own.
    sources: BTreeMap<PathBuf, PathBuf>,
    /// A file that stands in for each hidden one.
    mask: PathBuf,
    /// The program that enforces the plan.
    enforcer: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Shown {
        writable: bool,
    },
    /// A folder that looks empty, and can't be written.
    Emptied,
    Replaced {
        by: PathBuf,
        writable: bool,
    },
    Link {
        to: PathBuf,
    },
}

impl Plan {
    pub fn show(&mut self, path: PathBuf, writable: bool) {
        self.places.insert(path, Place::Shown { writable });
    }

    pub fn hide(&mut self, path: PathBuf, is_dir: bool) {
        let place = if is_dir { Place::Emptied } else { Place::Replaced { by: self.mask.clone(), writable: false } };
        self.places.insert(path, place);
    }

    /// The place that decides what a command can do with `path`.
    pub fn place_of(&self, path: &Path) -> Option<&Place> {
        path.ancestors().find_map(|holder| self.places.get(holder))
    }

    /// Shows the folder `real`, with all that is planned in it, in the place of `seen`. Only if [`CAN_REPLACE`].
    pub fn relocate(&mut self, real: &Path, seen: &Path) {
        let moved = |path: &Path| path.strip_prefix(real).map(|rest| seen.iter().chain(rest).collect::<PathBuf>()).ok();
        let inside: Vec<_> = self.places.extract_if(.., |path, _| path.starts_with(real)).collect();
        // What was planned for the folder that is now covered holds for its copy, where that has the same path.
        let mask = &self.mask;
        self.places.retain(|path, place| match (path.strip_prefix(seen).map(|rest| real.join(rest)), place) {
            (Err(_), _) => true,
            (Ok(copy), Place::Replaced { by, .. }) => by != mask || copy.is_file(),
            (Ok(copy), Place::Emptied) => copy.is_dir() && !copy.is_symlink(),
            (Ok(copy), Place::Shown { .. }) => copy.canonicalize().is_ok_and(|resolved| resolved == copy),
            (Ok(_), Place::Link { .. }) => false,
        });
        if matches!(self.place_of(seen), Some(Place::Shown { .. })) {
            self.show(seen.into(), false);
        }
        self.places.extend(inside.into_iter().filter_map(|(path, place)| Some((moved(&path)?, place))));
        let sources = std::mem::take(&mut self.sources).into_iter();
        let sources = sources.map(|(path, source)| (moved(&path).unwrap_or(path), source));
        self.sources = [(seen.into(), real.into())].into_iter().chain(sources).collect();
        self.folder = moved(&self.folder).unwrap_or_else(|| self.folder.clone());
    }

    /// Where what is shown at `path` really is.
    #[cfg(target_os = "linux")]
    fn source_of(&self, path: &Path) -> PathBuf {
        let from =
            |holder: &Path| Some(self.sources.get(holder)?.iter().chain(path.strip_prefix(holder).ok()?).collect());
        path.ancestors().find_map(from).unwrap_or_else(|| path.into())
    }

    /// A command that runs a program under this plan, with its streams left to the caller. Blocks.
    pub fn confine_program(&self, words: &[&str]) -> io::Result<Command> {
        system::command(self, words)
    }

    /// A command that runs `script` under this plan, for [`run`]. Blocks.
    pub fn confine(&self, script: &str) -> io::Result<Command> {
        system::command(self, &shell_words(script))
    }
}

/// A command that runs `script` with no sandbox, for [`run`].
pub fn unconfined(script: &str, folder: &Path, environment: &Environment) -> Command {
    let [program, arguments @ ..] = shell_words(script);
    let mut command = Command::new(program);
    command.args(arguments).current_dir(folder).env_clear().envs(environment.iter());
    command
}

/// The outer shell reports that the sandbox stands, and stays as its first process. Models write for bash.
fn shell_words(script: &str) -> [&str; 8] {
    let shell = ["/bin/bash", "/usr/bin/bash"].into_iter().find(|shell| Path::new(shell).exists());
    [
        "/bin/sh",
        "-c",
        r#"printf "$1"; shift; "$@"; exit"#,
        "sh",
        output::STARTED,
        shell.unwrap_or("/bin/sh"),
        "-c",
        script,
    ]
}

/// Finds a program that is to run outside the sandbox. Folders that commands can write are passed over.
pub fn find_program(name: &str, environment: &Environment, writable: &[PathBuf]) -> Option<PathBuf> {
    let folders = environment.get("PATH").unwrap_or_default().split(':').chain(["/usr/bin", "/bin", "/usr/local/bin"]);
    let is_program = |path: &Path| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    folders.map(|folder| Path::new(folder).join(name)).find(|path| is_program(path) && is_out_of_reach(path, writable))
}

/// The variables for a program that runs outside the sandbox, less the folders that commands can write.
pub fn outside_variables(environment: &Environment, writable: &[PathBuf]) -> Environment {
    let keep = |(name, value): (&str, &str)| {
        let is_safe = |path: &&str| is_out_of_reach(path.as_ref(), writable);
        match name {
            "PATH" => Some((name.to_owned(), value.split(':').filter(is_safe).collect::<Vec<_>>().join(":"))),
            _ => (name == "HOME" || !value.starts_with('/') || is_safe(&value)).then(|| (name.into(), value.into())),
        }
    };
    environment.ordinary().iter().chain(environment.network().iter()).filter_map(keep).collect()
}

fn is_out_of_reach(path: &Path, writable: &[PathBuf]) -> bool {
    let is_outside = |path: &Path| !writable.iter().any(|place| path.starts_with(place));
    // Every step counts: a link on the way may lead through a writable place, and what is missing may be made.
    path.is_absolute()
        && is_outside(path)
        && path.ancestors().flat_map(Path::canonicalize).all(|real| is_outside(&real))
}
