//! The repository as a command gets it: a copy that is built from what the command may read. The real `.git` also
//! holds logins, hooks, and objects that nothing names any more, whose level can't be known.

use std::{
    fs,
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use tempfile::TempDir;

use super::{
    LIST_REFS, Repository,
    history::Entry,
    new_files::NewFiles,
    objects::{Collector, Objects},
};
use crate::{
    classification::{Level, PathLabels},
    git::Git,
    jobs::Stop,
    sandbox::{CAN_REPLACE, Place, Plan},
};

/// The settings that decide whether a file counts as changed.
const KEPT_SETTINGS: &[&str] = &["autocrlf", "eol", "filemode", "ignorecase", "precomposeunicode", "symlinks"];

pub struct View {
    folder: TempDir,
    objects: Objects,
    new_files: NewFiles,
    /// Why it has one made-up commit in place of the history.
    pub lacks_history: Option<String>,
}

impl View {
    /// Makes `git diff` show these untracked files, in place of those of the last call. They are relative to the
    /// workspace. Every command of the view's level can read their names.
    pub fn show_as_new(&self, paths: &[PathBuf], stop: &Stop) -> io::Result<()> {
        self.new_files.mark(paths, stop)
    }

    /// Puts the view in the place of the folder `git_dir`, read-only.
    pub fn mount_at(&self, plan: &mut Plan, git_dir: &Path) {
        let read_only = |by: PathBuf| Place::Replaced { by, writable: false };
        let Objects { borrowed, packed } = &self.objects;
        plan.places.insert(git_dir.into(), read_only(self.folder.path().into()));
        if !CAN_REPLACE {
            borrowed.values().for_each(|file| plan.show(file.path.clone(), false));
        } else if !borrowed.is_empty() {
            // The view's links would dangle in the sandbox, so each file of `objects` is mounted separately.
            let (objects, own) = (git_dir.join("objects"), self.folder.path().join("objects"));
            plan.hide(objects.clone(), true);
            plan.places.extend(borrowed.iter().map(|(name, file)| (objects.join(name), read_only(file.path.clone()))));
            plan.places.extend(packed.iter().map(|name| (objects.join(name), read_only(own.join(name)))));
        }
    }

    fn is_intact(&self) -> bool {
        self.objects.borrowed.values().all(|file| file.is_in_place())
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
    /// Built again only once a ref or a staged file has changed, or `git gc` has removed a file that it borrows.
    pub fn view(&self, labels: &PathLabels, level: Level, scratch: &Path, stop: &Stop) -> Result<Arc<View>, String> {
        let copier = Copier { repository: self, labels, level, scratch, stop };
        let build = || copier.view().map(Arc::new).map_err(|error| error.to_string());
        let cached = &self.views[level as usize];
        cached.forget_if(|view| view.as_ref().is_ok_and(|view| !view.is_intact()));
        cached.with(self.digest(stop), stop, build, Clone::clone)
    }

    /// Gives a command the view in place of the repository.
    pub fn show(&self, plan: &mut Plan, view: &View) {
        let dot_git = self.top.join(".git");
        if dot_git != self.own {
            plan.show(dot_git, false);
        }
        view.mount_at(plan, &self.own);
        // The folders between a workspace and the top of its repository are the sandbox's own file system.
        plan.variables.insert("GIT_DISCOVERY_ACROSS_FILESYSTEM".into(), "1".into());
        if !CAN_REPLACE {
            plan.variables.insert("GIT_DIR".into(), view.folder.path().display().to_string());
            plan.variables.insert("GIT_WORK_TREE".into(), self.top.display().to_string());
        }
    }
}

impl Copier<'_> {
    fn view(&self) -> io::Result<View> {
        // The refs are listed before the history's level is checked, so that a commit made in between is not copied
        // unchecked.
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
            let whole = self.copy(None, |folder, _| {
                fs::write(
                    folder.join("packed-refs"),
                    refs.lines().map(|line| format!("{line}\n")).collect::<String>(),
                )?;
                fs::write(folder.join("HEAD"), branch.ok().or(head.clone()).unwrap_or_default() + "\n")?;
                self.carry_over("shallow", folder)
            });
            match whole {
                Ok(view) => return Ok(view),
                Err(error) => format!("its history could not be copied ({error})"),
            }
        };
        self.copy(Some(why), |_, git| if head.is_some() { self.commit_last_files(git) } else { Ok(()) })
    }

    /// The copy can read all of the real objects while `add_commits` fills it. Afterwards it keeps only those that it
    /// refers to.
    fn copy(
        &self,
        lacks_history: Option<String>,
        add_commits: impl FnOnce(&Path, &Git) -> io::Result<()>,
    ) -> io::Result<View> {
        let folder = TempDir::with_prefix_in("git-", self.scratch.canonicalize()?)?;
        let (path, git) = (folder.path(), self.repository.git.exactly(folder.path(), &self.repository.top));
        let format = self.ask(&["rev-parse", "--show-object-format"])?;
        git.run(&["init", "--quiet", "--template=", &format!("--object-format={format}")], b"", self.stop)?;
        // A command may find the workspace at another path.
        git.run(&["config", "--unset", "core.worktree"], b"", self.stop)?;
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

        // The index entries of new files refer to the empty blob.
        let empty_blob = git.text(&["hash-object", "-w", "--stdin"], self.stop)?.parse()?;
        let alternates = path.join("objects/info/alternates");
        fs::write(&alternates, self.repository.common.join("objects").as_os_str().as_bytes())?;
        add_commits(path, &git)?;
        self.stage(&git, self.repository.staged(self.stop)?)?;
        let Self { repository, labels, level, stop, .. } = *self;
        let (has_history, store) = (lacks_history.is_none(), path.join("objects"));
        let collector =
            Collector { repository, labels, level, has_history, git: &git, folder: &store, format: &format, stop };
        let objects = collector.collect(empty_blob)?;
        fs::remove_file(alternates)?;
        // This only saves time: without it, each `git diff` would read every file.
        git.run(&["update-index", "-q", "--ignore-submodules", "--refresh"], b"", self.stop).ok();
        Ok(View { new_files: NewFiles::new(repository, path)?, folder, objects, lacks_history })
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
        git.run(&["update-index", "--force-write-index", "-z", "--index-info"], &lines, self.stop).map(drop)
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
