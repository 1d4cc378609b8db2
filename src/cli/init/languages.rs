//! How the project in a folder is prepared and tested.
//!
//! `setup` may run in the user's own folder, and more than once. So it adds what the project declares, and fails
//! rather than replace an environment that is there.

use super::{
    project::{Commands, Project},
    python,
};

/// `None` if it is of no known kind.
pub(super) fn commands(project: Project) -> Option<Commands> {
    // Projects in other languages often have a `package.json` for their formatter or their pages.
    let manifest: serde_json::Value = serde_json::from_str(&project.text("package.json")).unwrap_or_default();
    let tested_by_node = |project| node(project).filter(|_| manifest["scripts"]["test"].is_string());
    cargo(project)
        .or_else(|| tested_by_node(project))
        .or_else(|| go(project))
        .or_else(|| maven(project))
        .or_else(|| python::commands(project))
        .or_else(|| project.has("Makefile").then(|| Commands::new(&[], "make test")))
        .or_else(|| node(project))
}

fn cargo(project: Project) -> Option<Commands> {
    let manifest = project.toml("Cargo.toml");
    let has_members = manifest.get("workspace").is_some_and(|workspace| workspace.get("default-members").is_none());
    let verify = if has_members { "cargo test --workspace" } else { "cargo test" };
    project.has("Cargo.toml").then(|| Commands::new(&["cargo fetch"], verify))
}

/// An install removes packages that were added by hand, so each runs only if something is missing.
fn node(project: Project) -> Option<Commands> {
    if !project.has("package.json") {
        return None;
    }
    let (setup, verify) = if project.has("pnpm-lock.yaml") {
        ("cmp -s pnpm-lock.yaml node_modules/.pnpm/lock.yaml || pnpm install --frozen-lockfile", "pnpm test")
    } else if project.has("pnpm-workspace.yaml") {
        ("pnpm install --no-lockfile", "pnpm test")
    } else if project.has("yarn.lock") && !project.has(".yarnrc.yml") {
        ("yarn check --integrity || yarn install --frozen-lockfile", "yarn test")
    } else if project.has("yarn.lock") {
        // The project would otherwise load its packages from the sandbox's home folder.
        ("YARN_ENABLE_GLOBAL_CACHE=false yarn install --immutable", "yarn test")
    } else {
        ("npm ls > /dev/null 2>&1 || npm install --no-save --no-audit", "npm test")
    };
    Some(Commands::new(&[setup], verify))
}

fn go(project: Project) -> Option<Commands> {
    // Go's folders are otherwise read-only, and could not be removed with the team.
    project.has("go.mod").then(|| Commands::new(&["go mod download -modcacherw"], "go test ./..."))
}

/// Maven fetches a test framework's runner only when tests run. They may fail, or not compile, until the team is done,
/// so only the first line can fail: it shows that the repository can be reached.
fn maven(project: Project) -> Option<Commands> {
    let mvn = if project.has("mvnw") { "./mvnw" } else { "mvn" };
    let goals =
        ["process-resources", "--fail-never dependency:go-offline", "--fail-never -Dmaven.test.failure.ignore test"];
    project.has("pom.xml").then(|| Commands {
        setup: goals.iter().map(|goal| format!("{mvn} -B -q {goal}")).collect(),
        verify: format!("{mvn} -B --offline test"),
    })
}
