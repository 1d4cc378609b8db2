//! Enforces a plan on Linux: new namespaces, and a root folder that holds nothing but the plan's places.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Seek, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::MetadataExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use rustix::{
    fs::{MemfdFlags, Mode, OFlags},
    io::FdFlags,
};

use super::{Place, Plan};

pub const PROGRAM: &str = "bwrap";
pub const REMEDY: &str = "Install or update bubblewrap (`apt install bubblewrap`, `dnf install bubblewrap`). It needs \
    user namespaces: on Ubuntu 24.04, `sysctl kernel.apparmor_restrict_unprivileged_userns=0` allows them; in Docker, \
    `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`.";
/// Bubblewrap takes 9,000 arguments, and time that grows with the square of its mounts.
const MAX_MOUNTS: usize = 1500;

pub fn command(plan: &Plan, words: &[&str]) -> io::Result<Command> {
    let mounts = mounts(&plan.places, |path| plan.sources.contains_key(path));
    if mounts.len() > MAX_MOUNTS {
        return Err(io::Error::other(format!(
            "over {MAX_MOUNTS} separate paths would have to be hidden or guarded. The spec should label whole folders"
        )));
    }
    let mut options = Options::default();
    options.isolate(plan)?;
    let mount_all = |options: &mut Options, in_memory: bool| {
        mounts.iter().filter(|(path, _)| path.starts_with("/dev/shm") == in_memory).try_for_each(|(path, place)| {
            options.mount(
                path,
                &plan.source_of(path),
                place,
                holder(&mounts, path).is_some_and(|(_, holder)| is_writable(holder)),
            )
        })
    };
    mount_all(&mut options, false)?;
    // The command stays in its process group, to be killed with it, so the daemon's terminal is closed to it here.
    options.words(&["--proc", "/proc", "--dev", "/dev", "--ro-bind", "/dev/null", "/dev/tty"]);
    // These come last, or the new `/dev` would cover them.
    mount_all(&mut options, true)?;
    for (path, _) in mounts.iter().filter(|(_, place)| **place == Place::Emptied) {
        options.add(&[&"--remount-ro", path]);
    }
    options.add(&[&"--remount-ro", &"/", &"--chdir", &plan.folder]);
    for (name, value) in &plan.variables {
        options.words(&["--setenv", name, value]);
    }
    options.into_command(&plan.enforcer, words)
}

/// Leaves out the places that change nothing, and makes a mount of each writable folder on the way to another mount.
/// A mount can't be renamed, so nothing that is guarded can be carried off to a path where it would not be.
fn mounts(places: &BTreeMap<PathBuf, Place>, is_relocated: impl Fn(&Path) -> bool) -> BTreeMap<PathBuf, Place> {
    let mut mounts = BTreeMap::new();
    for (path, place) in places {
        let (top, around) =
            holder(&mounts, path).map_or((Path::new("/"), Place::Emptied), |(top, it)| (top, it.clone()));
        let between: Vec<_> = path.ancestors().skip(1).take_while(|step| *step != top).collect();
        match (&around, place) {
            (around, place) if around == place && !is_relocated(path) && !matches!(place, Place::Replaced { .. }) => {
                continue;
            }
            (Place::Link { .. }, _) | (Place::Shown { .. }, Place::Link { .. }) => continue,
            (Place::Replaced { .. }, Place::Emptied) => continue,
            (Place::Replaced { .. }, Place::Link { .. }) if between.is_empty() => continue,
            (Place::Replaced { .. }, _) => mounts.extend(between.last().map(|step| (step.into(), Place::Emptied))),
            (Place::Shown { writable: true }, _) => {
                mounts.extend(between.into_iter().map(|step| (step.into(), around.clone())));
            }
            _ => {}
        }
        mounts.insert(path.clone(), place.clone());
    }
    mounts
}

fn holder<'p, 'm>(mounts: &'m BTreeMap<PathBuf, Place>, path: &'p Path) -> Option<(&'p Path, &'m Place)> {
    path.ancestors().skip(1).find_map(|step| Some((step, mounts.get(step)?)))
}

fn is_writable(place: &Place) -> bool {
    matches!(place, Place::Shown { writable: true } | Place::Replaced { writable: true, .. })
}

/// Passed in memory: other users can read a command line, and the variables must not act on bubblewrap itself.
#[derive(Default)]
struct Options {
    bytes: Vec<u8>,
    inherited: Vec<OwnedFd>,
}

impl Options {
    fn add(&mut self, words: &[&dyn AsRef<OsStr>]) {
        for word in words {
            self.bytes.extend(word.as_ref().as_bytes().iter().filter(|byte| **byte != 0).chain(&[0]));
        }
    }

    fn words(&mut self, words: &[&str]) {
        words.iter().for_each(|word| self.add(&[word]));
    }

    fn isolate(&mut self, plan: &Plan) -> io::Result<()> {
        self.words(&["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]);
        self.words(&["--as-pid-1", "--die-with-parent", "--cap-drop", "ALL"]);
        if !plan.network {
            self.words(&["--unshare-net"]);
        }
        // In a user namespace, root has no power over another user's checkout, which is what a CI container is given.
        if rustix::process::geteuid().is_root() && fs::metadata(&plan.folder)?.uid() != 0 {
            self.words(&["--cap-add", "CAP_DAC_OVERRIDE", "--cap-add", "CAP_FOWNER"]);
        } else {
            self.words(&["--unshare-user-try"]);
        }
        Ok(())
    }

    fn mount(&mut self, path: &Path, source: &Path, place: &Place, can_be_swapped: bool) -> io::Result<()> {
        let bind = if is_writable(place) { "--bind" } else { "--ro-bind" };
        match place {
            Place::Shown { .. } if can_be_swapped => {
                let source = self.inherit(open_exactly(source)?);
                self.add(&[&format!("{bind}-fd"), &source, &path]);
            }
            Place::Shown { .. } => self.add(&[&format!("{bind}-try"), &source, &path]),
            Place::Emptied => self.add(&[&"--tmpfs", &path]),
            Place::Replaced { by, .. } => self.add(&[&bind, by, &path]),
            Place::Link { to } => self.add(&[&"--symlink", to, &path]),
        }
        Ok(())
    }

    fn inherit(&mut self, file: OwnedFd) -> String {
        let number = file.as_raw_fd().to_string();
        self.inherited.push(file);
        number
    }

    fn into_command(mut self, program: &Path, words: &[&str]) -> io::Result<Command> {
        let mut file = File::from(rustix::fs::memfd_create("options", MemfdFlags::CLOEXEC)?);
        file.write_all(&self.bytes)?;
        file.rewind()?;
        let mut command = Command::new(program);
        command.env_clear().current_dir("/").args(["--args", &self.inherit(file.into()), "--"]).args(words);
        let inherited = self.inherited;
        let keep_open =
            move || Ok(inherited.iter().try_for_each(|file| rustix::io::fcntl_setfd(file, FdFlags::empty()))?);
        // SAFETY: between fork and exec this only calls `fcntl`, which is async-signal-safe, and allocates nothing.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(keep_open)
        };
        Ok(command)
    }
}

/// Fails if a command that is already running has put a link anywhere in the path.
fn open_exactly(path: &Path) -> io::Result<OwnedFd> {
    let changed = || io::Error::other("the workspace changed just then. Try again");
    let file = match rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
        Err(rustix::io::Errno::NOENT) => return Err(changed()),
        opened => opened?,
    };
    if fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))? == path { Ok(file) } else { Err(changed()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const READ: Place = Place::Shown { writable: false };
    const WRITE: Place = Place::Shown { writable: true };

    fn places<const N: usize>(list: [(&str, Place); N]) -> BTreeMap<PathBuf, Place> {
        list.into_iter().map(|(path, place)| (path.into(), place)).collect()
    }

    #[test]
    fn writable_folders_above_a_guarded_place_become_mounts() {
        let planned = places([("/w", WRITE), ("/w/a/b/secret", Place::Emptied), ("/w/plain", WRITE)]);
        let expected = places([("/w", WRITE), ("/w/a", WRITE), ("/w/a/b", WRITE), ("/w/a/b/secret", Place::Emptied)]);
        assert_eq!(mounts(&planned, |_| false), expected);
    }

    #[test]
    fn what_is_out_of_sight_anyway_is_not_mounted() {
        let tmp = Place::Replaced { by: "/scratch".into(), writable: true };
        let planned = places([
            ("/state", Place::Emptied),
            ("/tmp", tmp.clone()),
            ("/tmp/state", Place::Emptied),
            ("/tmp/x/y/w", READ),
        ]);
        assert_eq!(
            mounts(&planned, |_| false),
            places([("/tmp", tmp), ("/tmp/x", Place::Emptied), ("/tmp/x/y/w", READ)])
        );
    }
}
