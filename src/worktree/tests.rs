use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use tempfile::TempDir;

use super::*;

/// A repository with one commit, whose user has told git nothing.
struct Project {
    root: TempDir,
    checkout: PathBuf,
    environment: Environment,
}

impl Project {
    fn empty() -> Self {
        let root = TempDir::new().unwrap();
        let checkout = root.path().canonicalize().unwrap().join("my project");
        fs::create_dir(&checkout).unwrap();
        let (path, home) = (format!(".:{}", env!("PATH")), root.path().to_str().unwrap());
        let environment = [("PATH", &*path), ("HOME", home), ("GIT_CONFIG_NOSYSTEM", "1")].into_iter().collect();
        Self { root, checkout, environment }
    }

    fn new() -> Self {
        let project = Self::empty();
        project.git(&["init", "-q"]);
        write(&project.checkout, &[("a.txt", "one\n"), ("docs/b.txt", "two\n"), (".gitignore", "*.log\ntarget/\n")]);
        project.commit_all();
        project
    }

    fn commit_all(&self) {
        self.git(&["add", "-A"]);
        self.git(&["-c", "user.name=u", "-c", "user.email=u@localhost", "commit", "-qm", "Work"]);
    }

    fn git(&self, args: &[&str]) -> String {
        let mut command = Command::new("git");
        let output =
            command.current_dir(&self.checkout).args(args).env_clear().envs(self.environment.iter()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    async fn create_in(&self, workspace: &Path) -> Result<(Worktree, Vec<String>), String> {
        let folder = self.root.path().join("worktrees/1");
        sendable(Worktree::create(workspace, &folder, "Mend: the ../Bug", uuid::Uuid::max(), &self.environment)).await
    }

    async fn create(&self) -> Worktree {
        self.create_in(&self.checkout).await.unwrap().0
    }

    async fn finish(&self, worktree: &Worktree) -> Result<Option<String>, String> {
        sendable(worktree.finish("Mend the bug", &self.environment)).await
    }

    fn files_on(&self, worktree: &Worktree) -> String {
        self.git(&["ls-tree", "-r", "--name-only", &worktree.branch])
    }
}

fn sendable<F: Future + Send>(future: F) -> F {
    future
}

fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, content) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        if content.starts_with("#!") {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
}

#[tokio::test]
async fn changes_end_as_a_branch_and_the_checkout_is_untouched() {
    let project = Project::new();
    write(&project.checkout, &[("a.txt", "mine\n")]);
    let index = fs::read(project.checkout.join(".git/index")).unwrap();
    let (worktree, notes) = project.create_in(&project.checkout).await.unwrap();
    assert_eq!(worktree.branch, "triggerfish/mend-the-bug-ffffffff");
    assert!(notes[1].contains("uncommitted"), "{notes:?}");

    fs::remove_file(worktree.workspace.join("a.txt")).unwrap();
    fs::remove_dir_all(worktree.workspace.join("docs")).unwrap();
    std::os::unix::fs::symlink("a.txt", worktree.workspace.join("docs")).unwrap();
    write(&worktree.workspace, &[("a.txt/水 c.txt", "three\n"), (".gitignore", "target/\n")]);
    write(&worktree.workspace, &[("target/CACHEDIR.TAG", ""), ("target/big", "")]);
    let diffstat = project.finish(&worktree).await.unwrap().unwrap();

    assert!(diffstat.contains("5 files changed") && diffstat.contains("水 c.txt"), "{diffstat}");
    assert_eq!(project.git(&["show", &format!("{}:a.txt/水 c.txt", worktree.branch)]), "three\n");
    assert_eq!(project.git(&["log", "-1", "--format=%an: %s", &worktree.branch]), "triggerfish-team: Mend the bug\n");
    assert_eq!(fs::read(project.checkout.join(".git/index")).unwrap(), index);
    assert_eq!(fs::read_to_string(project.checkout.join("a.txt")).unwrap(), "mine\n");
    assert_eq!(fs::read_dir(project.root.path().join("worktrees")).unwrap().count(), 0);
    assert_eq!(project.git(&["worktree", "list"]).lines().count(), 1);
    assert_eq!(project.finish(&worktree).await.unwrap(), Some(diffstat));
}

#[tokio::test]
async fn no_change_leaves_nothing_behind() {
    let project = Project::new();
    let (worktree, notes) = project.create_in(&project.checkout.join("docs")).await.unwrap();
    assert!(worktree.workspace.join("b.txt").is_file());
    assert_eq!(notes.len(), 1);
    write(&worktree.workspace, &[("__pycache__/b.pyc", "")]);
    for _ in 0..2 {
        assert_eq!(project.finish(&worktree).await, Ok(None));
    }
    assert_eq!(project.git(&["branch"]).lines().count(), 1);
    assert!(!worktree.folder.exists());
}

#[tokio::test]
async fn what_a_branch_cannot_hold_stays_in_the_folder() {
    let project = Project::new();
    let worktree = project.create().await;
    write(&worktree.workspace, &[("findings.log", "dear\n"), ("nested/code.rs", ""), ("a.txt", "uno\n")]);
    project.git(&["init", "-q", worktree.workspace.join("nested").to_str().unwrap()]);
    let diffstat = project.finish(&worktree).await.unwrap().unwrap();
    assert!(diffstat.contains("1 file changed") && diffstat.contains("(findings.log, nested/)"), "{diffstat}");
    assert!(project.finish(&worktree).await.unwrap().unwrap().ends_with(worktree.folder.to_str().unwrap()));
    assert!(worktree.folder.join("findings.log").exists() && worktree.folder.join("nested/code.rs").exists());
    project.git(&["checkout", "-q", &worktree.branch]);
}

#[tokio::test]
async fn a_crash_while_finishing_commits_no_half_of_anything() {
    let project = Project::new();
    let worktree = project.create().await;
    write(&worktree.workspace, &[("c.txt", "three\n")]);
    write(&worktree.registration, &[("index.lock", "")]);
    project.finish(&worktree).await.unwrap();
    write(&worktree.folder.with_added_extension("removed"), &[("a.txt", "one\n")]);
    write(&worktree.registration, &[("gitdir", "")]);
    project.finish(&worktree).await.unwrap();
    assert_eq!(project.files_on(&worktree), ".gitignore\na.txt\nc.txt\ndocs/b.txt\n");
    assert_eq!(fs::read_dir(project.root.path().join("worktrees")).unwrap().count(), 0);
}

#[tokio::test]
async fn no_program_that_members_wrote_runs() {
    let project = Project::new();
    let head = project.git(&["rev-parse", "HEAD"]);
    project.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},sub", head.trim())]);
    fs::create_dir(project.checkout.join("sub")).unwrap();
    project.commit_all();
    let worktree = project.create().await;
    let sub = worktree.workspace.join("sub");
    project.git(&["clone", "-q", ".", sub.to_str().unwrap()]);
    project.git(&["-C", sub.to_str().unwrap(), "checkout", "-q", head.trim()]);

    let marker = project.root.path().join("ran");
    let script = format!("#!/bin/sh\ntouch '{}'\n", marker.display());
    for name in ["git", "tool", "hooks/pre-commit", "hooks/reference-transaction", "hooks/post-index-change"] {
        write(&worktree.workspace, &[(name, &script)]);
    }
    write(&worktree.workspace, &[(".gitattributes", "* filter=tidy diff=tidy\n"), (".git", "gitdir: sub/.git\n")]);
    write(&sub, &[(".gitattributes", "* filter=own\n"), ("a.txt", "uno\n")]);
    let tool = worktree.workspace.join("tool");
    project.git(&["-C", sub.to_str().unwrap(), "config", "filter.own.clean", tool.to_str().unwrap()]);
    for name in ["core.fsmonitor", "gpg.program", "filter.tidy.clean", "diff.tidy.textconv", "diff.external"] {
        project.git(&["config", name, tool.to_str().unwrap()]);
    }
    project.git(&["config", "core.hooksPath", "hooks"]);
    project.git(&["config", "commit.gpgSign", "true"]);

    let diffstat = project.finish(&worktree).await.unwrap().unwrap();
    assert!(!marker.exists());
    assert!(diffstat.contains("6 files changed") && diffstat.contains("(sub)"), "{diffstat}");
}

#[tokio::test]
async fn a_required_filter_is_never_skipped() {
    let project = Project::new();
    for (name, value) in [("clean", "tr a-z A-Z"), ("smudge", "tr A-Z a-z"), ("required", "true")] {
        project.git(&["config", &format!("filter.cipher.{name}"), value]);
    }
    write(&project.checkout, &[(".gitattributes", "*.secret filter=cipher\n"), ("old.secret", "plain\n")]);
    project.commit_all();
    let worktree = project.create().await;
    write(&worktree.workspace, &[("new.secret", "plain\n"), ("c.txt", "three\n")]);
    let error = project.finish(&worktree).await.unwrap_err();
    assert!(error.contains(worktree.folder.to_str().unwrap()) && error.contains("new.secret"), "{error}");

    fs::remove_file(worktree.workspace.join("new.secret")).unwrap();
    assert!(project.finish(&worktree).await.unwrap().unwrap().contains("1 file changed"));
}

#[tokio::test]
async fn says_what_is_missing() {
    let project = Project::empty();
    assert!(project.create_in(&project.checkout).await.unwrap_err().contains("needs a git repository"));
    project.git(&["init", "-q"]);
    assert!(project.create_in(&project.checkout).await.unwrap_err().contains("needs a commit"));
    write(&project.checkout, &[("a.txt", "")]);
    project.commit_all();
    write(&project.checkout, &[("new/b.txt", "")]);
    assert!(project.create_in(&project.checkout.join("new")).await.unwrap_err().contains("commit them first"));
    assert_eq!(project.git(&["branch"]).lines().count(), 1);
}

#[tokio::test]
async fn installed_packages_are_copied_in_and_stay_off_the_branch() {
    let project = Project::new();
    write(&project.checkout, &[(".gitignore", "node_modules/\n")]);
    project.commit_all();
    write(
        &project.checkout,
        &[("node_modules/a/a.js", "a"), ("docs/node_modules/b.js", "b"), ("new/node_modules/c", "c")],
    );
    let worktree = project.create().await;
    let read = |folder: &Path, name| fs::read_to_string(folder.join(name)).unwrap();
    assert_eq!(["node_modules/a/a.js", "docs/node_modules/b.js"].map(|name| read(&worktree.folder, name)), ["a", "b"]);
    write(&worktree.folder, &[("node_modules/a/a.js", "changed")]);
    assert_eq!(project.finish(&worktree).await.unwrap(), None);
    assert_eq!(read(&project.checkout, "node_modules/a/a.js"), "a");
}

#[tokio::test]
async fn a_creation_that_a_crash_cut_short_can_be_repeated() {
    let project = Project::new();
    let unstored = project.create().await;
    fs::remove_file(unstored.workspace.join("a.txt")).unwrap();
    let worktree = project.create().await;
    assert_eq!(project.finish(&worktree).await.unwrap(), None);
    assert_eq!(project.git(&["branch"]).lines().count(), 1);
}
