//! From the members' files to a branch. Only git's plumbing is used: `add`, `status` and `commit` look into nested
//! repositories, and obey the settings that they find there.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    Worktree,
    git::{self, Git},
};
use crate::environment::Environment;

/// For a user who has told git neither.
const IDENTITY: [(&str, &str); 2] = [("user.name", "triggerfish-team"), ("user.email", "triggerfish-team@localhost")];
/// Folders that a build makes again, besides those with a `CACHEDIR.TAG`.
const CACHES: [&str; 2] = ["__pycache__", "node_modules"];
/// Git takes a worktree whose registration lacks this file for gone.
const BACKLINK: &str = "gitdir";
const MAX_NAMED: usize = 5;

impl Worktree {
    /// Commits what changed to the branch, removes the folder, and gives the diffstat. With no change, it removes the
    /// branch too and gives `None`. Safe to repeat after a crash; on an error the folder stays, and the error names it.
    ///
    /// Ignored files and nested repositories can't go on a branch. If there are any but build caches, the folder
    /// stays as a plain one, and the diffstat ends by naming it.
    pub async fn finish(&self, message: &str, environment: &Environment) -> Result<Option<String>, String> {
        self.try_finish(message, environment).await.map_err(|error| {
            format!(
                "the changes could not be put on {}, and are still in {}; {error}",
                self.branch,
                self.folder.display()
            )
        })
    }

    async fn try_finish(&self, message: &str, environment: &Environment) -> Result<Option<String>, String> {
        let repository = Git::exactly(&self.repository, None, environment);
        let config = repository.config().await?;
        let repository = git::disarming(&config).into_iter().fold(repository, Git::setting);
        let registered = self.folder.exists() && self.registration.join(BACKLINK).exists();
        let mut kept = Vec::new();
        if registered {
            let files = self.git_for_files(environment).await?;
            self.commit(&files, message).await?;
            kept = self.left_out(&files).await?;
        }
        let (this, remove_files) = (self.clone(), registered && kept.is_empty());
        off_thread(move || this.dismantle(remove_files)).await?;

        let tip = self.tip(&repository).await?;
        let stays = self.folder.exists().then(|| self.where_the_rest_is(&kept));
        if tip == self.base && stays.is_none() {
            repository.text(&["update-ref", "-d", &self.reference()]).await?;
            return Ok(None);
        }
        let stat =
            repository.text(&["diff-tree", "-r", "-M", "--stat=76", "--stat-count=50", &self.base, &tip]).await?;
        let stat = if stat.is_empty() { " 0 files changed".into() } else { stat };
        Ok(Some([Some(stat), stays].into_iter().flatten().collect::<Vec<_>>().join("\n")))
    }

    async fn git_for_files(&self, environment: &Environment) -> Result<Git, String> {
        let git = Git::exactly(&self.registration, Some(&self.folder), environment);
        let config = git.config().await?;
        let unset =
            IDENTITY.iter().filter(|(name, _)| !config.iter().any(|(set, value)| set == name && !value.is_empty()));
        let identity = unset.map(|(name, value)| format!("{name}={value}"));
        Ok(identity.chain(git::disarming(&config)).fold(git, Git::setting))
    }

    fn reference(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// The branch's commit, or the base if the branch has gone.
    async fn tip(&self, git: &Git) -> Result<String, String> {
        let tip = git.text(&["for-each-ref", "--format=%(objectname)", &self.reference()]).await?;
        Ok(if tip.is_empty() { self.base.clone() } else { tip })
    }

    async fn commit(&self, git: &Git, message: &str) -> Result<(), String> {
        // A git that was killed with the daemon leaves this behind.
        let lock = self.registration.join("index.lock");
        off_thread(move || unless_gone(fs::remove_file(lock))).await?;
        let changed = |filter| ["diff-files", "--name-only", "-z", "--ignore-submodules=all", filter];
        for (list, update) in [
            (&changed("--diff-filter=D")[..], "--force-remove"),
            (&changed("--diff-filter=d"), "--add"),
            // Python leaves its cache beside any code that is run, whether or not the project ignores it.
            (&["ls-files", "--others", "--exclude-standard", "--exclude=__pycache__/", "-z"], "--add"),
        ] {
            git.run(&["update-index", update, "--replace", "-z", "--stdin"], &git.run(list, &[]).await?).await?;
        }
        let (tree, parent) = (git.text(&["write-tree"]).await?, self.tip(git).await?);
        if tree != git.text(&["rev-parse", &format!("{parent}^{{tree}}")]).await? {
            let message = message.replace('\0', "").trim().to_owned() + "\n";
            let commit = git.run(&["commit-tree", "--no-gpg-sign", "-p", &parent, &tree], message.as_bytes()).await?;
            git.text(&["update-ref", &self.reference(), String::from_utf8_lossy(&commit).trim()]).await?;
        }
        Ok(())
    }

    /// What is in the folder but not on the branch, and would be missed.
    async fn left_out(&self, git: &Git) -> Result<Vec<PathBuf>, String> {
        let others = git.run(&["ls-files", "--others", "--directory", "--no-empty-directory", "-z"], &[]).await?;
        let index = git.run(&["ls-files", "--stage", "-z"], &[]).await?;
        let folder = self.folder.clone();
        off_thread(move || {
            let path = |bytes| Path::new(OsStr::from_bytes(bytes));
            let others = others.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(path);
            let submodules = index.split(|&byte| byte == 0).filter(|entry| entry.starts_with(b"160000 "));
            let submodules = submodules.filter_map(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1)).map(path);
            let filled = submodules.filter(|it| fs::read_dir(folder.join(it)).is_ok_and(|mut it| it.next().is_some()));
            Ok(others.filter(|it| !is_cache(&folder.join(it))).chain(filled).map(Path::to_owned).collect())
        })
        .await
    }

    /// Leaves the branch free to be checked out.
    fn dismantle(&self, remove_files: bool) -> io::Result<()> {
        // Renamed first: a folder that a crash left half removed must not be committed as deletions.
        let doomed = self.folder.with_added_extension("removed");
        if remove_files {
            fs::rename(&self.folder, &doomed)?;
        }
        unless_gone(fs::remove_file(self.registration.join(BACKLINK)))?;
        unless_gone(fs::remove_dir_all(&self.registration))?;
        // All is safe by now, so what can't be removed is only clutter.
        let _ = fs::remove_file(self.folder.join(".git"));
        let _ = fs::remove_dir_all(doomed);
        Ok(())
    }

    fn where_the_rest_is(&self, kept: &[PathBuf]) -> String {
        let mut names: Vec<_> = kept.iter().take(MAX_NAMED).map(|path| path.display().to_string()).collect();
        names.extend((kept.len() > MAX_NAMED).then(|| format!("and {} more", kept.len() - MAX_NAMED)));
        let names = if names.is_empty() { String::new() } else { format!(" ({})", names.join(", ")) };
        format!("What git does not track{names} is not on the branch, but in {}", self.folder.display())
    }
}

fn is_cache(path: &Path) -> bool {
    CACHES.iter().any(|name| path.ends_with(name)) || path.join("CACHEDIR.TAG").is_file()
}

fn unless_gone(removed: io::Result<()>) -> io::Result<()> {
    removed.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::from).flatten().map_err(|error| error.to_string())
}
