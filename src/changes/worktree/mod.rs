//! A team's own checkout, whose changes end as a branch.
//!
//! Its `HEAD` and index lie beside it in the state folder, and are not registered with the repository. So a crash can
//! leave nothing there but the branch, and starting again is removing two folders.

mod commit;
mod provide;

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    classification::Text,
    files::{RelativePath, discard, remove_folder, unless_missing},
    git::Git,
    jobs::Stop,
    spec::TeamSpec,
};

/// Git goes by whole seconds, and reads again any file that is as new as its index.
const GIT_CLOCK_TICK: Duration = Duration::from_millis(1100);

/// Stored with its team. Where git keeps its data is noted before any member can write to the folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    /// The folder in the worktree that stands for the spec's workspace.
    pub workspace: PathBuf,
    pub branch: String,
    pub folder: PathBuf,
    /// The top of the user's checkout. State format 1 did not note it.
    #[serde(default)]
    pub checkout: Option<PathBuf>,
    /// The repository's `.git`.
    repository: PathBuf,
    /// The folder that holds this worktree's `HEAD` and index.
    registration: PathBuf,
    /// The commit that the team started from.
    base: String,
    /// The checkout's packages and build output, which are copied when they are first needed.
    #[serde(default)]
    late: Vec<RelativePath>,
    /// Its build caches, which are only ever cloned.
    #[serde(default)]
    caches: Vec<RelativePath>,
}

/// Where in the user's repository a worktree starts.
pub struct Start {
    pub commit: String,
    /// As the user named it, unless it is `HEAD`.
    from: Option<String>,
    checkout: PathBuf,
    prefix: PathBuf,
    repository: PathBuf,
}

impl Start {
    pub fn find(workspace: &Path, from: Option<&str>, git: &Git, stop: &Stop) -> io::Result<Self> {
        let (git, shown, name) = (git.inside(workspace), workspace.display(), from.unwrap_or("HEAD"));
        let checkout = git.path("--show-toplevel", stop).map_err(|error| {
            io::Error::other(format!("--worktree needs a git repository at or above {shown}; {error}"))
        })?;
        let commit = git.text(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")], stop);
        let commit = commit.map_err(|_| match from {
            Some(from) => io::Error::other(format!("--from {from} names no commit in {}", checkout.display())),
            None => {
                io::Error::other(format!("--worktree needs a commit to start from, and {shown} has none; make one"))
            }
        })?;
        if !git.text(&["cat-file", "-t", &format!("{commit}:./")], stop).is_ok_and(|kind| kind == "tree") {
            let why = format!("--worktree starts from {name}, which has no files in {shown}; commit them first");
            return Err(io::Error::other(why));
        }
        let (prefix, repository) = (git.path("--show-prefix", stop)?, git.path("--git-common-dir", stop)?);
        Ok(Self { commit, from: from.map(String::from), checkout, prefix, repository })
    }

    /// Whether the user has changes that the team will not see. The spec's own files need no commit.
    fn leaves_out_changes(&self, spec: &TeamSpec, git: &Git, stop: &Stop) -> io::Result<bool> {
        let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--", "."];
        let changed = git.inside(&spec.workspace).run(&status, b"", stop)?.records().collect::<io::Result<Vec<_>>>()?;
        let path = |record: &Vec<u8>| self.checkout.join(OsStr::from_bytes(record.get(3..).unwrap_or_default()));
        Ok(changed.iter().any(|record| !spec.sources.contains(&path(record))))
    }
}

impl Worktree {
    /// Checks `start` out into `folder`, on a new branch named after the team. Gives notes for the creator too.
    pub fn create(
        start: &Start,
        spec: &TeamSpec,
        folder: &Path,
        team: Uuid,
        git: &Git,
        stop: &Stop,
    ) -> io::Result<(Self, Vec<Text>)> {
        let holder = folder.parent().unwrap_or(folder);
        fs::create_dir_all(holder)?;
        let folder = holder.canonicalize()?.join(folder.file_name().unwrap_or_default());
        let mut worktree = Self {
            workspace: folder.join(&start.prefix).components().collect(),
            branch: branch_name(&spec.name, team),
            checkout: Some(start.checkout.clone()),
            repository: start.repository.clone(),
            registration: folder.with_added_extension("git"),
            base: start.commit.clone(),
            late: Vec::new(),
            caches: Vec::new(),
            folder,
        };
        let mut notes = vec![Text::plain(format!("the team's changes will be on the branch {}", worktree.branch))];
        if start.from.is_none() && start.leaves_out_changes(spec, git, stop)? {
            let note = "the team starts from HEAD, without your uncommitted changes; commit them to include them";
            notes.push(Text::plain(note));
        }
        match worktree.fill(spec, None, git, stop) {
            Ok(more) => Ok((worktree, notes.into_iter().chain(more).collect())),
            Err(error) => {
                worktree.abandon(git, &Stop::default()).ok();
                Err(io::Error::other(format!("the worktree could not be made; {error}")))
            }
        }
    }

    fn fill(&mut self, spec: &TeamSpec, tip: Option<String>, git: &Git, stop: &Stop) -> io::Result<Vec<Text>> {
        let own = self.check_out(&self.folder, git, stop)?;
        match tip {
            Some(tip) => drop(
                self.wary(git, stop)?
                    .exactly(&self.registration, &self.folder)
                    .text(&["read-tree", "-u", "--reset", &tip], stop)?,
            ),
            None => self.move_branch(&[&self.reference(), &self.base], git, stop)?,
        }
        own.text(&["symbolic-ref", "HEAD", &self.reference()], stop)?;
        self.provide_early(spec, git, stop)
    }

    /// Makes the folder again, with what is on the branch now.
    pub(super) fn check_out_branch(&mut self, spec: &TeamSpec, git: &Git, stop: &Stop) -> io::Result<()> {
        let refuse = |why: String| Err(io::Error::other(why));
        let Some(origin) = self.origin() else {
            return refuse("an earlier version made its worktree; start a new team with --from".into());
        };
        let branch = &self.branch;
        let tip = self.tip(git, stop)?;
        if tip.is_none() {
            return refuse(format!("its branch has gone; make it again with `git branch {branch} COMMIT`"));
        }
        // A commit would move the branch under those files, and the user's next one would take the work back.
        let holder =
            self.git_for_refs(git).text(&["for-each-ref", "--format=%(worktreepath)", &self.reference()], stop)?;
        if !holder.is_empty() {
            return refuse(format!("{branch} is checked out in {holder}; switch to another branch there first"));
        }
        (self.late, self.caches) = Default::default();
        self.fill(&TeamSpec { workspace: origin, ..spec.clone() }, tip, git, stop).map(drop)
    }

    /// The branch's commit, unless the branch has gone.
    fn tip(&self, git: &Git, stop: &Stop) -> io::Result<Option<String>> {
        let tip = self.git_for_refs(git).text(&["for-each-ref", "--format=%(objectname)", &self.reference()], stop)?;
        Ok(Some(tip).filter(|tip| !tip.is_empty()))
    }

    /// The paths in the workspace at which the branch differs from where the team started.
    pub(super) fn changed_on_branch(&self, git: &Git, stop: &Stop) -> io::Result<Vec<PathBuf>> {
        let tip = self.tip(git, stop)?.unwrap_or_else(|| self.base.clone());
        let paths = self
            .git_for_refs(git)
            .paths(&["diff-tree", "-r", "-t", "-z", "--name-only", "--no-renames", &self.base, &tip], stop)?;
        Ok(paths.iter().flat_map(|path| path.strip_prefix(self.prefix())).map(Path::to_owned).collect())
    }

    /// Makes `folder` anew, with the starting commit's files and a detached `HEAD` of its own.
    fn check_out(&self, folder: &Path, git: &Git, stop: &Stop) -> io::Result<Git> {
        let own = folder.with_added_extension("git");
        for leftover in [folder, &own] {
            remove_folder(&discard(leftover)?)?;
        }
        // The second is for a repository that keeps its refs in a table.
        [folder.into(), own.join("reftable")].iter().try_for_each(fs::create_dir_all)?;
        let line = |start: &str, path: &Path| [start.as_bytes(), path.as_os_str().as_bytes(), b"\n"].concat();
        fs::write(own.join("commondir"), line("", &self.repository))?;
        fs::write(own.join("gitdir"), line("", &folder.join(".git")))?;
        fs::write(own.join("HEAD"), format!("{}\n", self.base))?;
        fs::write(folder.join(".git"), line("gitdir: ", &own))?;
        let git = git.exactly(&own, folder).setting("core.sparseCheckout=false").setting("checkout.workers=0");
        git.text(&["update-ref", "--no-deref", "HEAD", &self.base], stop)?;
        git.text(&["read-tree", "-u", "--reset", &self.base], stop)?;
        if !disarming(&git.config(stop)?).is_empty() {
            // While filters may still run, so that git never needs one for a file that nobody touched.
            std::thread::sleep(GIT_CLOCK_TICK);
            git.text(&["update-index", "-q", "--refresh", "--force-write-index"], stop)?;
        }
        Ok(git)
    }

    /// Checks the starting commit out once more. Gives the folder in there that stands for the workspace.
    pub(super) fn check_out_base(&self, folder: &Path, git: &Git, stop: &Stop) -> io::Result<PathBuf> {
        self.check_out(folder, git, stop).map(|_| self.workspace_in(folder))
    }

    /// The user's folder that the team's workspace stands for.
    pub fn origin(&self) -> Option<PathBuf> {
        self.checkout.as_deref().map(|checkout| self.workspace_in(checkout))
    }

    pub(super) fn workspace_in(&self, top: &Path) -> PathBuf {
        top.iter().chain(self.prefix()).collect()
    }

    fn prefix(&self) -> &Path {
        self.workspace.strip_prefix(&self.folder).unwrap_or(Path::new(""))
    }

    /// Those of `late` that lie in the workspace, relative to it.
    pub(super) fn late_folders(&self) -> impl Iterator<Item = RelativePath> {
        self.late.iter().flat_map(|folder| folder.strip_prefix(self.prefix())).map(Into::into)
    }

    pub(super) fn git(&self, git: &Git) -> Git {
        git.exactly(&self.registration, &self.folder)
    }

    fn git_for_refs(&self, git: &Git) -> Git {
        git.clone().variable("GIT_DIR", &self.repository)
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// Runs `update-ref`. If the machine dies meanwhile, the marker shows that the lock left behind is ours.
    fn move_branch(&self, args: &[&str], git: &Git, stop: &Stop) -> io::Result<()> {
        let marker = self.folder.with_added_extension("moving");
        if marker.exists() {
            unless_missing(fs::remove_file(self.repository.join(self.reference() + ".lock")))?;
        }
        fs::write(&marker, "")?;
        let moved = self.git_for_refs(git).text(&[&["update-ref"], args].concat(), stop);
        fs::remove_file(marker).and(moved.map(drop))
    }

    /// Removes the folder and the branch.
    pub(super) fn abandon(&self, git: &Git, stop: &Stop) -> io::Result<()> {
        self.dismantle()?;
        self.move_branch(&["-d", &self.reference()], git, stop)
    }

    pub(super) fn dismantle(&self) -> io::Result<()> {
        [&self.folder, &self.registration].into_iter().try_for_each(|folder| remove_folder(folder))
    }
}

fn branch_name(team_name: &str, team: Uuid) -> String {
    let name: String = team_name.to_lowercase().chars().take(40).collect();
    let id = format!("{:08x}", team.as_fields().0);
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    format!("triggerfish/{}", words.chain([id.as_str()]).collect::<Vec<_>>().join("-"))
}

/// The settings that turn off configured filters and hooks, whose commands run among the members' files.
///
/// Git LFS stays, since it runs nothing from there. A filter that is `required`, as those that encrypt are, stays
/// required: git then refuses a changed file rather than commit it unfiltered.
fn disarming(config: &[(String, String)]) -> Vec<String> {
    let off = |(name, value): &(String, String)| {
        let (driver, key) = name.rsplit_once('.')?;
        match (driver.split_once('.')?.0, key) {
            ("filter", "clean" | "smudge" | "process") if !value.starts_with("git-lfs ") => Some(format!("{name}=")),
            ("hook", "command") => Some(format!("{driver}.enabled=false")),
            _ => None,
        }
    };
    config.iter().filter_map(off).collect()
}

/// The submodules that an index names, each with its commit.
fn submodules(git: &Git, stop: &Stop) -> io::Result<Vec<(PathBuf, String)>> {
    let parse = |record: Vec<u8>| {
        let (fields, path) = record.strip_prefix(b"160000 ")?.split_at(memchr::memchr(b'\t', &record[7..])?);
        Some((OsStr::from_bytes(&path[1..]).into(), str::from_utf8(fields).ok()?.split(' ').next()?.into()))
    };
    git.run(&["ls-files", "--stage", "-z"], b"", stop)?.records().filter_map(|it| it.map(parse).transpose()).collect()
}
