//! How a Python project is prepared and tested: with uv, with Poetry, or with pip in a virtual environment.

use toml::Value;

use super::project::{Commands, Project};

const MARKERS: &[&str] = &["pyproject.toml", "pytest.ini", "requirements.txt", "setup.py"];
const REQUIREMENTS: &[&str] = &[
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "requirements_dev.txt",
    "requirements_test.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/dev.txt",
    "requirements/test.txt",
    "requirements/tests.txt",
    "tests/requirements.txt",
];
/// The usual names of an extra or a group for tests, the narrowest first.
const TEST_SETS: &[&str] = &["test", "tests", "testing", "dev"];

pub(super) fn commands(project: Project) -> Option<Commands> {
    if !MARKERS.iter().any(|marker| project.has(marker)) {
        return None;
    }
    let manifest = project.toml("pyproject.toml");
    Some(if project.has("uv.lock") {
        uv(project, &manifest)
    } else if project.has("poetry.lock") || at(&manifest, &["tool", "poetry"]).is_some() {
        poetry(project, &manifest)
    } else {
        pip(project, &manifest)
    })
}

fn uv(project: Project, manifest: &Value) -> Commands {
    let mut sync = String::from("uv sync --frozen --inexact --python .venv/bin/python");
    sync.extend(test_extra(manifest).map(|extra| format!(" --extra {extra}")));
    sync.extend(test_group(manifest).map(|group| format!(" --group {group}")));
    // A Python that uv downloaded would go with the sandbox's home folder, and leave `.venv` broken. With `--python`,
    // uv never replaces a `.venv` that is there.
    let mut setup = vec!["test -e .venv || uv venv --no-python-downloads".into(), sync];
    if !project.text("uv.lock").contains("name = \"pytest\"") {
        setup.push("uv pip install --python .venv/bin/python pytest".into());
    }
    Commands { setup, verify: "uv run --no-sync python -m pytest".into() }
}

fn poetry(project: Project, manifest: &Value) -> Commands {
    // An activated environment outside the project is read-only in the sandbox.
    let poetry = "env -u VIRTUAL_ENV -u CONDA_PREFIX poetry";
    let mut install = format!("{poetry} install --no-interaction");
    let extra = test_extra(manifest).or(test_set(manifest, &["tool", "poetry", "extras"]));
    install.extend(extra.map(|extra| format!(" --extras {extra}")));
    let group = test_set(manifest, &["tool", "poetry", "group"]).or(test_group(manifest));
    install.extend(group.map(|group| format!(" --with {group}")));
    // Poetry replaces a `.venv` whose Python it can't start.
    let mut setup = vec!["test ! -e .venv || .venv/bin/python --version".into(), install];
    if !project.text("pyproject.toml").contains("pytest") {
        setup.push(format!("{poetry} run python -m pip install pytest"));
    }
    Commands { setup, verify: format!("{poetry} run python -m pytest") }
}

fn pip(project: Project, manifest: &Value) -> Commands {
    let venv = if !project.has(".venv") && project.has("venv/pyvenv.cfg") { "venv" } else { ".venv" };
    let python = format!("{venv}/bin/python");
    let mut setup = vec![format!("test -e {venv} || {{ python3 -m venv {venv}; echo '*' > {venv}/.gitignore; }}")];
    if project.has(venv) && !project.has(&format!("{venv}/bin/pip")) {
        setup.push(format!("{python} -m ensurepip"));
    }
    let lists = REQUIREMENTS.iter().filter(|file| project.has(file));
    let mut wanted: Vec<_> = lists.map(|file| format!("-r {file}")).collect();
    // An application may have a `[project]` and yet no layout that can be installed.
    let is_package = project.has("setup.py") || manifest.get("build-system").is_some();
    if is_package || (wanted.is_empty() && manifest.get("project").is_some()) {
        let extra = test_extra(manifest).or_else(|| setuptools_test_extra(project));
        wanted.push(extra.map_or("-e .".into(), |extra| format!("-e '.[{extra}]'")));
    }
    if let Some(group) = test_group(manifest) {
        // The first version of pip that supports dependency groups.
        setup.push(format!("{python} -m pip install -q 'pip>=25.1'"));
        wanted.push(format!("--group {group}"));
    }
    wanted.push("pytest".into());
    setup.push(format!("{python} -m pip install -q {}", wanted.join(" ")));
    Commands { setup, verify: format!("{python} -m pytest") }
}

fn test_extra(manifest: &Value) -> Option<&'static str> {
    test_set(manifest, &["project", "optional-dependencies"])
}

fn test_group(manifest: &Value) -> Option<&'static str> {
    test_set(manifest, &["dependency-groups"])
}

fn test_set(manifest: &Value, table: &[&str]) -> Option<&'static str> {
    let sets = at(manifest, table)?;
    TEST_SETS.iter().copied().find(|name| sets.get(name).is_some())
}

/// A guess, since `setup.py` is a program. pip only warns of an extra that doesn't exist.
fn setuptools_test_extra(project: Project) -> Option<&'static str> {
    let text = project.text("setup.cfg") + &project.text("setup.py");
    let (_, extras) = text.split_once("extras_require")?;
    let words: Vec<_> = extras.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
    TEST_SETS.iter().copied().find(|name| words.contains(name))
}

fn at<'a>(tree: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(tree, |tree, key| tree.get(key))
}
