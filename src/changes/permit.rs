//! Which files a member may change: those that its `writes` allow, less those that would run by themselves later, and
//! those that the checkpoint doesn't hold.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use ignore::gitignore::Gitignore;

use super::{
    Changes,
    private_copy::{PrivateCopy, Withheld},
    record::WhyKept,
    undo::copy_aside,
};
use crate::{
    files::{FolderRole, Kind, Snapshot, Tree, patterns, role_on_the_way},
    jobs::Stop,
};

/// Git, a shell, an editor or a coding agent runs what these hold, with the user's rights. In lower case.
const RUN_BY_THEMSELVES: &[&str] = &[
    ".aider.conf.yml",
    ".bash_aliases",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".claude",
    ".codex",
    ".continue",
    ".cursor",
    ".devcontainer",
    ".dir-locals.el",
    ".envrc",
    ".exrc",
    ".gemini",
    ".git",
    ".gitconfig",
    ".githooks",
    ".helix",
    ".husky",
    ".idea",
    ".lefthook.yml",
    ".mcp.json",
    ".mise.toml",
    ".nvim.lua",
    ".nvimrc",
    ".opencode",
    ".pre-commit-config.yaml",
    ".profile",
    ".vimrc",
    ".vscode",
    ".windsurf",
    ".zed",
    ".zlogin",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "config.fish",
    "lefthook-local.yml",
    "lefthook.yml",
    "mise.local.toml",
    "mise.toml",
    "opencode.json",
    "opencode.jsonc",
];

/// Whether the path's last name is one of those. Nobody opens a package or a build cache as a project.
pub fn runs_by_itself(path: &Path) -> bool {
    let is_listed = |name: &std::ffi::OsStr| RUN_BY_THEMSELVES.iter().any(|listed| name.eq_ignore_ascii_case(listed));
    path.file_name().is_some_and(is_listed)
        && ![FolderRole::Packages, FolderRole::Cache].into_iter().any(|role| role_on_the_way(path, role))
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Forbidden {
    #[error("you may change no files")]
    ReadOnly,
    #[error("you may change only {}", .0.join(", "))]
    Outside(Vec<String>),
    #[error("git, a shell or an editor would run it later, so only the user may change it")]
    Guarded,
    #[error("it is too large to back up, so it is read-only")]
    Unsaved,
}

/// The default one allows everything.
#[derive(Default)]
pub struct Permit {
    /// As the spec has them, and ready for matching.
    writes: Option<(Vec<String>, Gitignore)>,
    /// In the user's own folder: the guarded paths beyond those that [`runs_by_itself`] knows.
    hooks: Option<Vec<PathBuf>>,
    unsaved: Vec<PathBuf>,
}

impl Changes {
    pub fn permit(&self, writes: Option<&[String]>, stop: &Stop) -> io::Result<Permit> {
        let writes = writes.map(|lines| (lines.to_vec(), patterns(lines)));
        if self.worktree.is_some() || !self.is_tracked {
            return Ok(Permit { writes, ..Permit::default() });
        }
        let (unsaved, snapshot) = self.with_ledger(stop, |it| Ok((it.record.unsaved.clone(), it.current()?)))?;
        let hooks =
            self.hooks.get_or_init(|| [self.find_hooks(stop), self.targets_of_guarded_links(&snapshot)].concat());
        Ok(Permit {
            writes,
            hooks: Some(hooks.clone()),
            unsaved: unsaved.iter().map(|path| path.to_path_buf()).collect(),
        })
    }

    fn targets_of_guarded_links(&self, snapshot: &Snapshot) -> Vec<PathBuf> {
        let links = snapshot
            .iter()
            .filter(|(path, it)| matches!(it.kind, Kind::Link(_)) && path.ancestors().any(runs_by_itself));
        let targets = links.flat_map(|(path, _)| self.spec.workspace.join(path).canonicalize());
        let inside = targets.filter_map(|target| Some(target.strip_prefix(&self.spec.workspace).ok()?.to_owned()));
        inside.filter(|path| path != Path::new("")).collect()
    }

    /// Git's hook folder, and the scripts that its hooks are links to.
    fn find_hooks(&self, stop: &Stop) -> Vec<PathBuf> {
        let workspace = &self.spec.workspace;
        let Some(top) = workspace.ancestors().find(|folder| folder.join(".git").exists()) else { return Vec::new() };
        let config = self.git().inside(workspace).config(stop).unwrap_or_default();
        let home = Path::new(self.environment.get("HOME").unwrap_or_default());
        let named = config.iter().filter(|(name, _)| name == "core.hookspath").map(|(_, folder)| Path::new(folder));
        let named =
            named.map(|folder| folder.strip_prefix("~").map_or_else(|_| top.join(folder), |rest| home.join(rest)));
        let folders: Vec<PathBuf> = named.chain([top.join(".git/hooks")]).map(|it| it.components().collect()).collect();
        let hooks = folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|hook| hook.path());
        let targets: Vec<_> =
            hooks.filter(|hook| hook.is_symlink()).chain(folders.clone()).flat_map(fs::canonicalize).collect();
        let inside = folders.iter().chain(&targets).flat_map(|path| path.strip_prefix(workspace));
        inside.filter(|path| *path != Path::new("") && !path.starts_with(".git")).map(Path::to_owned).collect()
    }

    /// Takes new guarded files out of the user's folder, and keeps them.
    pub fn move_aside(&self, paths: &[PathBuf], stop: &Stop) -> io::Result<()> {
        let (workspace, mut moved) = (&self.spec.workspace, Vec::new());
        let mut tree = Tree::open(workspace)?;
        for path in paths {
            // Under another name it is harmless at once, and the copy is no repository either.
            let name = format!("{}.{:04x}.guarded", path.file_name().unwrap_or_default().display(), fastrand::u16(..));
            if tree.entry(path)?.is_some() {
                tree.rename(path, name.as_ref())?;
                moved.push(path.with_file_name(name));
            }
        }
        copy_aside(workspace, &moved, &self.kept_folder(), stop)?;
        moved.iter().try_for_each(|path| tree.remove(path))?;
        self.note_kept(paths, WhyKept::Guarded, stop)
    }

    /// Keeps the files of a private copy that were not handed back.
    pub fn keep_withheld(&self, copy: &PrivateCopy, withheld: &Withheld, stop: &Stop) -> io::Result<()> {
        let paths = withheld.forbidden.iter().map(|(path, _)| path).chain(&withheld.outdated);
        let paths: Vec<_> = paths.filter(|path| copy.folder.join(path).symlink_metadata().is_ok()).cloned().collect();
        copy_aside(&copy.folder, &paths, &self.kept_folder(), stop)?;
        if paths.is_empty() { Ok(()) } else { self.note_kept(&paths, WhyKept::Withheld, stop) }
    }

    fn note_kept(&self, paths: &[PathBuf], why: WhyKept, stop: &Stop) -> io::Result<()> {
        let kept = paths.iter().map(|path| (path.into(), why));
        self.with_ledger(stop, |ledger| ledger.amend(|record| record.kept.extend(kept)))
    }
}

impl Permit {
    /// Whether `writes` limits it.
    pub fn is_limited(&self) -> bool {
        self.writes.is_some()
    }

    /// `None` where nothing is guarded.
    pub fn hooks(&self) -> Option<&[PathBuf]> {
        self.hooks.as_deref()
    }

    pub fn unsaved(&self) -> &[PathBuf] {
        &self.unsaved
    }

    pub fn check(&self, path: &Path, is_dir: bool) -> Result<(), Forbidden> {
        match &self.writes {
            Some((lines, _)) if lines.is_empty() => Err(Forbidden::ReadOnly),
            Some((lines, set)) if !set.matched_path_or_any_parents(path, is_dir).is_ignore() => {
                Err(Forbidden::Outside(lines.clone()))
            }
            _ if self.unsaved.iter().any(|unsaved| path.starts_with(unsaved)) => Err(Forbidden::Unsaved),
            _ if self.guard_of(path).is_some_and(|guard| !self.names(guard, path, is_dir)) => Err(Forbidden::Guarded),
            _ => Ok(()),
        }
    }

    /// The guarded path that this one is, or lies in.
    pub(super) fn guard_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let hooks = self.hooks.as_ref()?;
        path.ancestors().filter(|step| runs_by_itself(step) || hooks.iter().any(|hook| hook == step)).last()
    }

    /// A pattern such as `*` or `src/` matches a guarded file, and doesn't name it.
    pub(super) fn names(&self, guard: &Path, path: &Path, is_dir: bool) -> bool {
        let spells = |line: &&String| Path::new(line).iter().any(|part| Some(part) == guard.file_name());
        let naming = self.writes.iter().flat_map(|(lines, _)| lines).filter(spells);
        patterns(naming).matched_path_or_any_parents(path, is_dir).is_ignore()
    }
}
