//! From a team's changes to a commit, and from a commit to files. Only git's plumbing is used: `add`, `status` and
//! `commit` look into nested repositories, and obey the settings that they find there.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use super::{Worktree, disarming, submodules};
use crate::{
    changes::record::{Change, WhyKept},
    files::{Dating, Entry, FolderKind, FolderRole, Mirror, Snapshot, Tree, Visit, remove_folder, unless_missing},
    git::{Git, path_list},
    jobs::Stop,
};

/// For a user who has told git neither.
const IDENTITY: [(&str, &str); 2] = [("user.name", "triggerfish-team"), ("user.email", "triggerfish-team@localhost")];

/// A team's changes, by whether a branch can hold them.
pub struct Sorted {
    /// The starting commit's files, with the changes that it can.
    pub tree: String,
    pub delivered: Vec<Change>,
    pub left_out: Vec<(Change, WhyKept)>,
}

impl Worktree {
    /// Git for files that members wrote.
    pub(super) fn wary(&self, git: &Git, stop: &Stop) -> io::Result<Git> {
        let config = self.git_for_refs(git).config(stop)?;
        let is_unset = |name: &str| !config.iter().any(|(set, value)| set == name && !value.is_empty());
        let identity =
            IDENTITY.iter().filter(|(name, _)| is_unset(name)).map(|(name, value)| format!("{name}={value}"));
        let git = git.clone().setting("core.sparseCheckout=false").setting("core.fsync=committed");
        Ok(identity.chain(disarming(&config)).fold(git, Git::setting))
    }

    /// `scratch` is a folder for this alone.
    pub(in crate::changes) fn sort(
        &self,
        changes: &[Change],
        snapshot: &Snapshot,
        scratch: &Path,
        git: &Git,
        stop: &Stop,
    ) -> io::Result<Sorted> {
        remove_folder(scratch)?;
        let staging = self.workspace_in(&scratch.join("files"));
        let (mut source, mut staged) = (Tree::open(&self.workspace)?, Tree::create(&staging)?);
        let git = self.wary(git, stop)?.variable("GIT_INDEX_FILE", scratch.join("index"));
        let (among_all, git) = (self.git(&git), git.exactly(&self.registration, &scratch.join("files")));
        git.text(&["read-tree", &self.base], stop)?;

        let whole = |change: &Change| self.prefix().join(&change.path);
        let tracked: HashSet<_> = git.paths(&["ls-files", "-z"], stop)?.into_iter().collect();
        let submodules = submodules(&git, stop)?;
        let is_foreign = |change: &Change| submodules.iter().any(|(module, _)| whole(change).starts_with(module));
        // A generated file that is no longer ignored goes on the branch, changed or not.
        let has_new_rules = changes.iter().any(|change| change.path.ends_with(".gitignore"));
        let is_unchanged = |path| changes.binary_search_by(|it| it.path.cmp(path)).is_err();
        let untouched =
            snapshot.iter().filter(|(path, entry)| has_new_rules && entry.is_file_or_link() && is_unchanged(path));
        let untouched = untouched.map(|(path, it)| Change {
            path: path.clone(),
            before: None,
            after: Some(it.clone()),
            is_overtaken: false,
        });
        let untouched: Vec<_> = untouched.filter(|it| !tracked.contains(&whole(it)) && !is_foreign(it)).collect();
        let files = changes.iter().filter(|change| change.kind().is_some()).chain(&untouched);
        let (foreign, own): (Vec<_>, Vec<_>) = files.partition(|change| is_foreign(change));
        // The dot keeps a name that starts with a colon from being read as an option.
        let new = own.iter().filter(|it| it.files()[1].is_some() && !tracked.contains(&whole(it)));
        let new = path_list(new.map(|change| Path::new(".").join(whole(change))));
        let ignored =
            among_all.run_allowing(1, &["check-ignore", "--no-index", "-z", "--stdin"], &new, stop)?.paths()?;
        let ignored: HashSet<_> = ignored.iter().flat_map(|path| path.strip_prefix(".")).collect();
        let (mut ignored, mut delivered): (Vec<_>, Vec<_>) =
            own.into_iter().partition(|it| ignored.contains(&*whole(it)));
        ignored.retain(|change| !is_unchanged(&change.path));
        delivered.sort_by_key(|change| &change.path);
        delivered.retain(|change| change.files()[1].is_some() || tracked.contains(&whole(change)));

        // Git reads copies, so that no command can swap a link in under it.
        let (mut present, mut absent) = (Vec::new(), Vec::new());
        for change in &delivered {
            match change.files()[1] {
                Some(entry) => {
                    staged.copy_from(
                        &mut source,
                        &change.path,
                        &Entry { mode: entry.mode | 0o400, ..entry.clone() },
                        Dating::Fresh,
                    )?;
                    present.push(whole(change));
                }
                None => absent.push(whole(change)),
            }
        }
        for (paths, update) in [(absent, "--force-remove"), (present, "--add")] {
            git.run(&["update-index", update, "--replace", "-z", "--stdin"], &path_list(paths), stop)?;
        }
        let tree = git.text(&["write-tree"], stop)?;
        let left_out = [(foreign, WhyKept::InSubmodule), (ignored, WhyKept::Ignored)].into_iter();
        let left_out =
            left_out.flat_map(|(changes, why)| changes.into_iter().map(move |it| (it.clone(), why))).collect();
        Ok(Sorted { tree, delivered: delivered.into_iter().cloned().collect(), left_out })
    }

    /// A commit of `tree` on top of the branch, or the branch's own if that has these files.
    pub(in crate::changes) fn commit(&self, tree: &str, message: &str, git: &Git, stop: &Stop) -> io::Result<String> {
        let parent = self.tip(git, stop)?.unwrap_or_else(|| self.base.clone());
        let git = self.git_for_refs(&self.wary(git, stop)?);
        if git.text(&["rev-parse", &format!("{parent}^{{tree}}")], stop)? == tree {
            return Ok(parent);
        }
        let message = message.replace('\0', "").trim().to_owned() + "\n";
        git.run(&["commit-tree", "--no-gpg-sign", "-p", &parent, tree], message.as_bytes(), stop)?.text()
    }

    /// Points the branch at `commit`, or removes it if that is where the team started.
    pub(in crate::changes) fn deliver(&self, commit: &str, git: &Git, stop: &Stop) -> io::Result<()> {
        let (git, reference) = (self.wary(git, stop)?, self.reference());
        self.move_branch(&if commit == self.base { ["-d", &reference] } else { [&reference, commit] }, &git, stop)
    }

    /// `None` if there is no branch.
    pub(in crate::changes) fn diffstat(&self, git: &Git, stop: &Stop) -> io::Result<Option<String>> {
        let stat = |tip: String| {
            self.git_for_refs(git)
                .text(&["diff-tree", "-r", "-M", "--stat=76", "--stat-count=50", &self.base, &tip], stop)
        };
        self.tip(git, stop)?.map(stat).transpose()
    }

    /// Makes `folder` hold `commit`, what is in `seed`, its own build caches, and nothing else.
    pub(in crate::changes) fn reset(
        &self,
        folder: &Path,
        commit: &str,
        seed: &Path,
        git: &Git,
        stop: &Stop,
    ) -> io::Result<()> {
        let own = folder.with_added_extension("git");
        let ready = own.join("ready");
        // Taken away meanwhile, so that after a crash it starts afresh.
        if unless_missing(fs::remove_file(&ready))?.is_none() {
            unless_missing(fs::remove_file(folder.with_added_extension("mirrored")))?;
            self.check_out(folder, git, stop)?;
            self.clone_caches(folder, stop)?;
        }
        let git = self.wary(git, stop)?.exactly(&own, folder);
        let tracked: HashSet<PathBuf> = git.paths(&["ls-files", "-z"], stop)?.into_iter().collect();
        fs::create_dir_all(seed)?;
        // Python goes by whole seconds, and would take old bytecode for that of a quick edit of the same length.
        let keeps_folder = |path: &Path, kind: Option<FolderKind>| {
            kind.is_some_and(|kind| kind.role == FolderRole::Cache) && !path.ends_with("__pycache__")
        };
        let keeps_file = |path: &Path| path == ".git" || tracked.contains(path);
        let wanted = Snapshot::scan(seed, &|_, _| Visit::Enter, stop)?;
        Mirror { from: seed, wanted, to: folder, keeps_folder: &keeps_folder, keeps_file: &keeps_file }.run(stop)?;
        git.text(&["read-tree", "-u", "--reset", commit], stop)?;
        git.text(&["update-ref", "--no-deref", "HEAD", commit], stop)?;
        fs::write(ready, "")
    }
}
