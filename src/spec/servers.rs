//! MCP servers that members may use as tools.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use super::{
    McpServerSpec, McpTransport,
    files::Folders,
    members::built_in_group,
    parse::is_variable,
    problems::{Problems, Span, quoted},
    secrets,
    tree::Node,
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// Leaves half of a tool name's 64 characters for the server's own name of it.
const MAX_NAME_CHARS: usize = 30;

/// Every server in `files`; none where an error has been reported. A later file's table replaces an earlier one's
/// whole, since half of one command line and half of another make no sense.
pub(super) fn read(
    files: &[&Node],
    folders: &Folders,
    problems: &mut Problems,
) -> BTreeMap<String, Option<McpServerSpec>> {
    let tables = files.iter().flat_map(|file| file.entries("mcp_servers"));
    tables.map(|(name, table)| (name.to_owned(), server(name, table, folders, problems))).collect()
}

fn server(name: &str, table: &Node, folders: &Folders, problems: &mut Problems) -> Option<McpServerSpec> {
    check_name(name, table.place, problems);
    let mut values = Values { variables: Vec::new(), problems };
    let (transport, foreign) = match (table.get("command"), table.get("url")) {
        (Some(command), None) => (values.stdio(table, command, folders), &["headers"][..]),
        (None, Some(_)) => (values.http(table), &["args", "env", "cwd"][..]),
        _ if table.is_invalid() => return None,
        _ => {
            let message = format!("the MCP server {} needs either `command` or `url`", quoted(name));
            problems.error(table.place, message, "give `command` for a program to start, or `url` for one that runs");
            return None;
        }
    };
    let mut variables = values.variables;
    variables.sort();
    variables.dedup();
    for (key, node) in foreign.iter().filter_map(|key| Some((key, table.get(key)?))) {
        let fix = "`args`, `env` and `cwd` go with `command`, and `headers` with `url`";
        problems.error(node.place, format!("`{key}` does nothing for this kind of server"), fix);
    }
    Some(McpServerSpec {
        transport: transport?,
        level: table.level("classification").unwrap_or_default(),
        timeout: table.seconds("timeout_seconds").unwrap_or(DEFAULT_TIMEOUT),
        variables,
    })
}

impl McpTransport {
    /// The paths that a server's program, folder, arguments and variables may name. Relative ones count only if they
    /// exist, starting from its `cwd` or else from `workspace`.
    pub fn named_paths(&self, workspace: &Path) -> Vec<PathBuf> {
        let Self::Stdio { command, args, env, cwd } = self else { return Vec::new() };
        let values = args.iter().chain(env.values()).map(String::as_str);
        let parts = |value| str::split(value, |c: char| c.is_whitespace() || "=:,;'\"".contains(c));
        let words = values.flat_map(|value| parts(value).chain([value, value.split_once('=').unwrap_or_default().1]));
        let words = words.chain(command.contains('/').then_some(command.as_str())).filter(|word| !word.is_empty());
        let start = cwd.as_deref().unwrap_or(workspace);
        let named =
            words.map(Path::new).filter(|path| path.is_absolute() || start.join(path).symlink_metadata().is_ok());
        let named = named.map(|path| start.join(path)).chain(cwd.clone());
        // Both as it is named and where that leads, since a member may be able to change either.
        let as_named = |path: &PathBuf| !path.components().any(|part| part == Component::ParentDir);
        named.flat_map(|path| path.canonicalize().into_iter().chain(Some(path).filter(as_named))).collect()
    }

    pub fn names_any(&self, places: &[PathBuf], workspace: &Path) -> bool {
        self.named_paths(workspace).iter().any(|path| places.iter().any(|place| path.starts_with(place)))
    }
}

/// The name starts those of its tools, `SERVER__TOOL`, which providers hold to a narrow form.
fn check_name(name: &str, place: Span, problems: &mut Problems) {
    let well_formed = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
        && name.len() <= MAX_NAME_CHARS
        && !name.contains("__");
    let fix = if built_in_group(name).is_some() {
        "a built-in group of tools has that name; choose another".into()
    } else if !well_formed {
        format!("start with a letter, and use at most {MAX_NAME_CHARS} of A-Z, a-z, 0-9, `-` and single `_`")
    } else {
        return;
    };
    problems.error(place, format!("{} can't name an MCP server", quoted(name)), fix);
}

/// Reads the strings in which `${NAME}` may stand and a secret may not.
struct Values<'a> {
    variables: Vec<String>,
    problems: &'a mut Problems,
}

impl Values<'_> {
    fn stdio(&mut self, table: &Node, command: &Node, folders: &Folders) -> Option<McpTransport> {
        let mut args = Vec::new();
        let mut option = "";
        for (arg, place) in table.texts("args") {
            let (name, value) = arg.split_once('=').unwrap_or((option, arg));
            if secrets::holds_credential(arg) || secrets::is_literal(name, value) {
                self.refuse_secret("args", place);
            }
            args.push(self.note_variables(arg, place));
            option = if arg.starts_with("--") && !arg.contains('=') && !arg.starts_with("--no-") { arg } else { "" };
        }
        let env = self.pairs(table, "env", is_variable);
        let program = command.as_text()?;
        if program.contains(' ') && !Path::new(program).is_absolute() && !program.starts_with(['.', '~']) {
            let fix = "put each argument in `args`, as in command = \"npx\", args = [\"-y\", \"…\"]";
            self.problems.error(command.place, "`command` takes the program alone", fix);
        }
        let command = match program.contains('/') {
            true => folders.beside_file(program, command.place, self.problems)?.to_string_lossy().into_owned(),
            false => program.into(),
        };
        let cwd = table.text("cwd").and_then(|path| folders.beside_file(path, table.place_of("cwd"), self.problems));
        Some(McpTransport::Stdio { command, args, env, cwd })
    }

    fn http(&mut self, table: &Node) -> Option<McpTransport> {
        let headers = self.pairs(table, "headers", |name| http::HeaderName::try_from(name).is_ok());
        Some(McpTransport::Http { url: table.url("url")?, headers })
    }

    fn pairs(&mut self, table: &Node, key: &str, is_name: fn(&str) -> bool) -> BTreeMap<String, String> {
        let mut pairs = BTreeMap::new();
        for (name, node) in table.entries(key) {
            let Some(value) = node.as_text() else { continue };
            if !is_name(name) {
                let message = format!("{} can't be a name in `{key}`", quoted(name));
                self.problems.error(node.place, message, "use letters, digits and `_`; in a header, `-` too");
            }
            if secrets::is_literal(name, value) {
                self.refuse_secret(name, node.place);
            }
            pairs.insert(name.into(), self.note_variables(value, node.place));
        }
        pairs
    }

    fn refuse_secret(&mut self, name: &str, place: Span) {
        let message = format!("{} seems to hold a secret, which would be stored with the team", quoted(name));
        self.problems.error(place, message, "write ${NAME} in its place, and `export NAME=…` in your shell");
    }

    fn note_variables(&mut self, text: &str, place: Span) -> String {
        for opened in text.split("${").skip(1) {
            match opened.split_once('}').filter(|(name, _)| is_variable(name)) {
                Some((name, _)) => self.variables.push(name.into()),
                None => self.problems.error(place, "`${` must start a ${NAME}", "put a variable's name alone in it"),
            }
        }
        text.into()
    }
}
