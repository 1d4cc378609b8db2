//! The folders that a package manager or a build fills, and can fill again.

use std::{ffi::OsStr, path::Path};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FolderRole {
    /// Installed dependencies. Tests need them, and a command has no network to get them again.
    Packages,
    /// What a build leaves for others to use, such as `dist`.
    Output,
    /// Only makes the next build faster.
    Cache,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FolderKind {
    pub role: FolderRole,
    /// If not, a folder of this name may as well hold sources, and has its role only if git ignores it.
    pub is_certain: bool,
}

/// A file by which a folder says what it is. A virtual environment may have a `CACHEDIR.TAG` too, so it comes first.
const MARKERS: [(&str, FolderRole); 3] =
    [("pyvenv.cfg", FolderRole::Packages), ("conda-meta", FolderRole::Packages), ("CACHEDIR.TAG", FolderRole::Cache)];

impl FolderKind {
    /// `holds` says whether the folder has an entry of some name.
    pub fn of(folder: &Path, holds: impl Fn(&str) -> bool) -> Option<Self> {
        let name = folder.file_name()?;
        let marked = MARKERS.into_iter().find(|(marker, _)| holds(marker));
        // `python -m venv .` marks a folder that holds sources too.
        let is_certain = |role| role == FolderRole::Cache || name.to_string_lossy().contains("env");
        marked.map(|(_, role)| Self { role, is_certain: is_certain(role) }).or_else(|| Self::by_name(name))
    }

    pub fn by_name(name: &OsStr) -> Option<Self> {
        use FolderRole::{Cache, Output, Packages};
        let (role, is_certain) = match name.to_str()? {
            "node_modules" | "site-packages" => (Packages, true),
            ".bundle" | ".pnpm-store" | ".venv" | "Pods" | "__pypackages__" | "bower_components" | "vendor" => {
                (Packages, false)
            }
            "build" | "dist" => (Output, false),
            ".hypothesis" | ".mypy_cache" | ".pytest_cache" | ".ruff_cache" | ".vite" | ".vite-temp"
            | "__pycache__" => (Cache, true),
            ".build" | ".cache" | ".dart_tool" | ".gradle" | ".next" | ".nox" | ".nuxt" | ".nyc_output"
            | ".parcel-cache" | ".stack-work" | ".svelte-kit" | ".tox" | ".turbo" | ".zig-cache" | "DerivedData"
            | "_build" | "dist-newstyle" | "htmlcov" | "target" => (Cache, false),
            _ => return None,
        };
        Some(Self { role, is_certain })
    }
}

/// Whether `path` is, or lies in, a folder whose name suggests this role.
pub fn role_on_the_way(path: &Path, role: FolderRole) -> bool {
    path.iter().filter_map(FolderKind::by_name).any(|kind| kind.role == role)
}
