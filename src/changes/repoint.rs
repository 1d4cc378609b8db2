//! Where a copy of the user's folder can't be mounted at that folder's own path, variables lead tests to the copy.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::environment::Environment;

/// In a project.
const ENVIRONMENTS: [&str; 3] = [".venv", "venv", "env"];
/// In the home folder. Each holds many.
const SHELVES: [&str; 5] = [
    ".cache/pypoetry/virtualenvs",
    ".local/share/virtualenvs",
    ".pyenv/versions",
    ".virtualenvs",
    "Library/Caches/pypoetry/virtualenvs",
];

/// The variables to change, so that what `environment` would find in one of `originals` is found in `copy`.
pub fn repointed(environment: &Environment, originals: &[PathBuf], copy: &Path) -> Environment {
    let moved = |path: &Path| originals.iter().find_map(|it| path.strip_prefix(it).ok()).map(|rest| copy.join(rest));
    let search_path = |paths: Vec<PathBuf>| std::env::join_paths(paths).ok()?.into_string().ok();
    let paths = |name| environment.get(name).into_iter().flat_map(std::env::split_paths);
    let repoint = |name| Some((name, search_path(paths(name).map(|path| moved(&path).unwrap_or(path)).collect())?));

    // An editable install names the user's folder, and Python looks at `PYTHONPATH` before it.
    let installed = pythons(environment, copy).into_iter().flat_map(site_folders).flat_map(entries);
    let mut sources: Vec<_> = installed.flat_map(|file| editable_sources(&file)).filter_map(|it| moved(&it)).collect();
    sources.extend(paths("PYTHONPATH").map(|path| moved(&path).unwrap_or(path)));
    let python_path = search_path(sources).map(|value| ("PYTHONPATH", value));
    let variables = ["PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(repoint).chain(python_path);
    variables.filter(|(_, value)| !value.is_empty()).collect()
}

/// The folders under which a Python that a command may run has its packages.
fn pythons(environment: &Environment, project: &Path) -> Vec<PathBuf> {
    let home = Path::new(environment.get("HOME").unwrap_or("/"));
    let on_path = std::env::split_paths(environment.get("PATH").unwrap_or_default());
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(|name| environment.get(name)).map(PathBuf::from);
    let shelved = SHELVES.into_iter().flat_map(|shelf| entries(home.join(shelf)));
    let own = ENVIRONMENTS.map(|name| project.join(name)).into_iter().chain([home.join(".local")]);
    on_path.filter_map(|folder| Some(folder.parent()?.into())).chain(named).chain(shelved).chain(own).collect()
}

fn site_folders(prefix: PathBuf) -> impl Iterator<Item = PathBuf> {
    let is_python = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"py"));
    entries(prefix.join("lib")).filter(is_python).flat_map(|it| [it.join("site-packages"), it.join("dist-packages")])
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The folders that an installed file adds to Python's search.
fn editable_sources(file: &Path) -> Vec<PathBuf> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let text = || file.is_file().then(|| fs::read_to_string(file).ok()).flatten().unwrap_or_default();
    if name.ends_with(".pth") || name.ends_with(".egg-link") {
        return text().lines().map(|line| line.trim().into()).collect();
    }
    if name.starts_with("__editable__") && name.ends_with(".py") {
        // Setuptools' finder maps each package to its folder, in quotes.
        let text = text();
        let mapping = text.lines().filter(|line| line.starts_with("MAPPING")).flat_map(|line| line.split(['\'', '"']));
        return mapping.filter_map(|package| Some(Path::new(package).parent()?.into())).collect();
    }
    Vec::new()
}
