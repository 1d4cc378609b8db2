//! The repository as a command gets it: a copy that is built from what the command may read. The real `.git` also
//! holds logins, hooks, and objects that nothing names any more, whose level can't be known.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::Path,
    sync::Arc,
};

use tempfile::TempDir;

use super::{Repository, history::Entry};
use crate::{
    classification::{Level, PathLabels},
    git::Git,
    jobs::Stop,
};

/// The settings that decide whether a file counts as changed.
const KEPT_SETTINGS: &[&str] = &["autocrlf", "eol", "filemode", "ignorecase", "precomposeunicode", "symlinks"];
const LIST_REFS: &[&str] =
    &["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"];

pub struct View {
    folder: TempDir,
    /// Why it has one made-up commit in place of the history.
    pub lacks_history: Option<String>,
}

impl View {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

struct Copier<'a> {
    repository: &'a Repository,
    labels: &'a PathLabels,
    level: Level,
    scratch: &'a Path,
    stop: &'a Stop,
}

impl Repository {
    /// Built again only once a ref or a staged file has changed.
    pub fn view(&self, labels: &PathLabels, level: Level, scratch: &Path, stop: &Stop) -> Result<Arc<View>, String> {
        let digest = || {
            let mut hasher = DefaultHasher::new();
            for args in [LIST_REFS, &["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"], &["ls-files", "--stage"]] {
                self.git.run(args, b"", stop).and_then(|printed| printed.bytes()).ok().hash(&mut hasher);
            }
            hasher.finish()
        };
        let key = self.digest.with(self.checkout_key(), stop, digest, |digest| *digest);
        let copier = Copier { repository: self, labels, level, scratch, stop };
        let build = || copier.view().map(Arc::new).map_err(|error| error.to_string());
        self.views[level as usize].with(key, stop, build, Clone::clone)
    }
}

impl Copier<'_> {
    fn view(&self) -> io::Result<View> {
        // Listed before the history is judged, so that no commit is copied that was not.
        let refs = self.ask(LIST_REFS)?;
        let head = self.ask(&["rev-parse", "--verify", "HEAD"]).ok();
        let branch = self.ask(&["symbolic-ref", "HEAD"]).map(|name| format!("ref: {name}"));
        let why = if self.repository.prefix != Path::new("") {
            "the repository reaches beyond the workspace".into()
        } else if let level = self.repository.history(self.labels, self.stop).level
            && level > self.level
        {
            format!("its history is {level}")
        } else {
            let whole = self.copy(|folder, _| {
                fs::write(
                    folder.join("packed-refs"),
                    refs.lines().map(|line| format!("{line}\n")).collect::<String>(),
                )?;
                fs::write(folder.join("HEAD"), branch.ok().or(head.clone()).unwrap_or_default() + "\n")?;
                self.carry_over("shallow", folder)
            });
            match whole {
                Ok(folder) => return Ok(View { folder, lacks_history: None }),
                Err(error) => format!("its history could not be copied ({error})"),
            }
        };
        let folder = self.copy(|_, git| if head.is_some() { self.commit_last_files(git) } else { Ok(()) })?;
        Ok(View { folder, lacks_history: Some(why) })
    }

    /// The copy borrows the real objects while `add_commits` fills it, then takes those that it names.
    fn copy(&self, add_commits: impl FnOnce(&Path, &Git) -> io::Result<()>) -> io::Result<TempDir> {
        let folder = TempDir::with_prefix_in("git-", self.scratch.canonicalize()?)?;
        let (path, git) = (folder.path(), self.repository.git.exactly(folder.path(), &self.repository.top));
        let format = format!("--object-format={}", self.ask(&["rev-parse", "--show-object-format"])?);
        git.run(&["init", "--quiet", "--template=", &format], b"", self.stop)?;
        let mut config = fs::OpenOptions::new().append(true).open(path.join("config"))?;
        writeln!(config, "[diff]\nignoreSubmodules = all\n[core]")?;
        for line in self.ask(&["config", "--list"])?.lines() {
            let setting = line.strip_prefix("core.").and_then(|setting| setting.split_once('='));
            if let Some((name, value)) = setting.filter(|(name, _)| KEPT_SETTINGS.contains(name)) {
                writeln!(config, "{name} = {value}")?;
            }
        }
        fs::create_dir_all(path.join("info"))?;
        self.carry_over("info/exclude", path)?;

        let borrowed = path.join("objects/info/alternates");
        fs::write(&borrowed, self.repository.common.join("objects").as_os_str().as_bytes())?;
        add_commits(path, &git)?;
        self.stage(&git, self.repository.staged(self.stop)?)?;
        git.run(&["repack", "-a", "-d", "-n", "-q", "--window=0"], b"", self.stop)?;
        fs::remove_file(borrowed)?;
        // This only saves time: without it, each `git diff` would read every file.
        git.run(&["update-index", "-q", "--ignore-submodules", "--refresh"], b"", self.stop).ok();
        Ok(folder)
    }

    fn commit_last_files(&self, git: &Git) -> io::Result<()> {
        let run = |args: &[&str]| git.run(args, b"", self.stop)?.text();
        self.stage(git, self.repository.committed(self.stop)?)?;
        let author = ["-c", "user.name=sandbox", "-c", "user.email=sandbox@localhost"];
        let message = "The last commit's files, without their history";
        let commit = run(&[&author[..], &["commit-tree", "-m", message, &run(&["write-tree"])?]].concat())?;
        run(&["update-ref", "HEAD", &commit])?;
        run(&["read-tree", "--empty"]).map(drop)
    }

    fn stage(&self, git: &Git, entries: Vec<Entry>) -> io::Result<()> {
        let mut lines = Vec::new();
        for entry in entries {
            let folders = entry.path.ancestors().skip(1).map(|folder| self.labels.naming(folder, true).label);
            if folders.chain([self.repository.level_of(&entry, self.labels, self.stop)]).all(|it| it <= self.level) {
                write!(lines, "{} {}\t", entry.mode, entry.id)?;
                lines.extend(self.repository.prefix.join(entry.path).as_os_str().as_bytes().iter().chain(&[0]));
            }
        }
        git.run(&["update-index", "-z", "--index-info"], &lines, self.stop).map(drop)
    }

    fn carry_over(&self, name: &str, folder: &Path) -> io::Result<()> {
        let source = self.repository.common.join(name);
        // Never through a link: a command may have made this repository.
        if source.is_file() && source.canonicalize()? == source {
            fs::copy(source, folder.join(name))?;
        }
        Ok(())
    }

    fn ask(&self, args: &[&str]) -> io::Result<String> {
        self.repository.git.run(args, b"", self.stop)?.text()
    }
}
