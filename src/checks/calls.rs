//! What `verify`'s command runs and names, followed through the original shell scripts and `package.json` scripts.

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use serde_json::Value;

use super::{
    Files, file_name, file_stem, folder_of,
    shell::{self, Command, Output},
};

const SHELLS: &[&str] = &[".", "bash", "dash", "ksh", "sh", "source", "zsh"];
/// Without their version numbers.
const INTERPRETERS: &[&str] =
    &["bun", "deno", "lua", "node", "perl", "php", "pypy", "python", "ruby", "ts-node", "tsx", "Rscript", "zx"];
/// They run the scripts of a `package.json`.
const PACKAGE_RUNNERS: &[&str] =
    &["bun", "concurrently", "lerna", "npm", "npm-run-all", "nx", "pnpm", "run-p", "run-s", "turbo", "yarn"];
/// Words that come before the program that does the work.
const PREFIXES: &[&str] = &[
    "!",
    "{",
    "bundle",
    "c8",
    "command",
    "corepack",
    "coverage",
    "cross-env",
    "do",
    "elif",
    "else",
    "env",
    "exec",
    "hatch",
    "if",
    "nice",
    "npx",
    "nyc",
    "pdm",
    "pipenv",
    "poetry",
    "run",
    "then",
    "time",
    "timeout",
    "until",
    "uv",
    "while",
    "xvfb-run",
];
/// They judge what another program printed.
const COMPARERS: &[&str] = &["cmp", "diff", "egrep", "grep", "jq", "rg", "sha256sum"];
/// A script with one of these in its name is a check, however it is run.
const CHECK_WORDS: &[&str] = &["check", "checks", "ci", "lint", "runtests", "test", "tests", "validate", "verify"];
const SOURCE_FOLDERS: &[&str] = &["app", "cmd", "lib", "src"];
const PROGRAM_NAMES: &[&str] = &["__main__", "app", "cli", "index", "main", "server", "solution"];
/// Each `cd` doubles the folders that a script may be in.
const MAX_FOLDERS: usize = 64;

#[derive(Default)]
pub(super) struct Calls {
    /// The original files that it runs to judge the work.
    pub scripts: BTreeSet<PathBuf>,
    /// The names of the `package.json` scripts that it may run, in any package.
    pub package_scripts: BTreeSet<String>,
    /// Every word, read as a path.
    pub paths: BTreeSet<PathBuf>,
    /// Every run of letters, digits, `_` and `-` in a word.
    pub names: BTreeSet<String>,
}

impl Calls {
    pub fn follow(command: &str, changed: &[PathBuf], files: &dyn Files) -> Self {
        let top = PathBuf::new();
        let pending = vec![(command.to_owned(), BTreeSet::from([top.clone()]))];
        let mut walk = Walk { calls: Self::default(), pending, folders: BTreeSet::from([top]), files };
        // A workspace's runner may start any package's script, and those above a changed file are the ones that matter.
        walk.folders.extend(changed.iter().flat_map(|path| folder_of(path).ancestors()).map(PathBuf::from));
        let mut followed = BTreeSet::new();
        while !walk.pending.is_empty() {
            while let Some((text, folders)) = walk.pending.pop() {
                walk.read(&text, folders);
            }
            if !walk.calls.package_scripts.is_empty() {
                walk.queue_package_scripts(&mut followed);
            }
        }
        walk.calls
    }

    /// Whether it may run the script `name`, by itself or as another's `pre` or `post` script.
    pub fn runs_package_script(&self, name: &str) -> bool {
        let is_called = |name: &str| {
            let matches = |called: &String| {
                called.split_once('*').map_or(called == name, |(start, _)| !start.is_empty() && name.starts_with(start))
            };
            self.package_scripts.iter().any(matches)
        };
        is_called(name) || ["pre", "post"].iter().filter_map(|hook| name.strip_prefix(hook)).any(is_called)
    }
}

struct Walk<'a> {
    calls: Calls,
    /// Shell text to read, with the folders that its paths may be relative to.
    pending: Vec<(String, BTreeSet<PathBuf>)>,
    /// Where a `package.json` may be.
    folders: BTreeSet<PathBuf>,
    files: &'a dyn Files,
}

impl Walk<'_> {
    fn queue_package_scripts(&mut self, followed: &mut BTreeSet<(PathBuf, String)>) {
        for folder in &self.folders {
            let manifest = self.files.original(&folder.join("package.json"));
            let manifest: Value = manifest.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default();
            for (name, text) in manifest["scripts"].as_object().into_iter().flatten() {
                if self.calls.runs_package_script(name) && followed.insert((folder.clone(), name.clone())) {
                    self.pending.push((text.as_str().unwrap_or_default().into(), BTreeSet::from([folder.clone()])));
                }
            }
        }
    }

    fn read(&mut self, text: &str, mut folders: BTreeSet<PathBuf>) {
        let commands = shell::commands(text);
        for (index, command) in commands.iter().enumerate() {
            for word in &command.words {
                self.calls.paths.extend(resolve(word.split("::").next().unwrap_or(word), &folders));
                let names = word.split(|it: char| !it.is_alphanumeric() && it != '_' && it != '-');
                self.calls.names.extend(names.map(String::from));
            }
            let Some((program, arguments)) = without_prefixes(&command.words).split_first() else { continue };
            let name = program_name(program);
            let mut operands = arguments.iter().filter(|word| !word.starts_with('-'));
            if matches!(name, "cd" | "pushd") {
                // Where a `cd` ends is not tracked, so the earlier folders stay possible.
                let entered = operands.next().map(|folder| resolve(folder, &folders)).unwrap_or_default();
                folders.extend(entered.into_iter().take(MAX_FOLDERS.saturating_sub(folders.len())));
                continue;
            }
            if PACKAGE_RUNNERS.contains(&name) || arguments.iter().any(|word| word == "--run") {
                self.note_package_scripts(arguments);
            }
            let is_shell = SHELLS.contains(&name);
            let has_code = |flag: &String| flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with('c');
            if let Some([_, code]) = arguments.windows(2).find(|pair| is_shell && has_code(&pair[0])) {
                self.pending.push((code.clone(), folders.clone()));
                continue;
            }
            let is_judged = is_judged(command, &commands[index + 1..]);
            for script in self.scripts_run(program, arguments, &folders) {
                if !is_subject(&script, is_judged) {
                    self.note_script(script, is_shell, &folders);
                }
            }
        }
    }

    fn note_package_scripts(&mut self, arguments: &[String]) {
        let words = arguments.iter().flat_map(|word| word.split_whitespace()).filter(|word| !word.starts_with('-'));
        let names = words.map(|word| if word == "t" { "test" } else { word.trim_start_matches("npm:") });
        self.calls.package_scripts.extend(names.map(String::from));
    }

    /// The original files that a command executes, as opposed to those that it only names.
    fn scripts_run(&self, program: &str, arguments: &[String], folders: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        let existing = |word: &str| {
            let found: Vec<_> = resolve(word, folders).into_iter().filter(|path| self.files.existed(path)).collect();
            (!found.is_empty()).then_some(found)
        };
        let name = program_name(program);
        if !SHELLS.contains(&name) && !INTERPRETERS.contains(&name) {
            return existing(program).filter(|_| program.contains('/')).unwrap_or_default();
        }
        for (index, word) in arguments.iter().enumerate() {
            let found = match &**word {
                "-m" if name == "python" => {
                    let module = arguments.get(index + 1).map(|module| format!("{}.py", module.replace('.', "/")));
                    return module.and_then(|module| existing(&module)).unwrap_or_default();
                }
                "-c" | "-e" | "-p" | "--check" if !SHELLS.contains(&name) => break,
                "-n" if SHELLS.contains(&name) => break,
                _ => existing(word),
            };
            if let Some(found) = found {
                return found;
            }
        }
        Vec::new()
    }

    fn note_script(&mut self, script: PathBuf, is_run_by_shell: bool, folders: &BTreeSet<PathBuf>) {
        if !self.calls.scripts.insert(script.clone()) {
            return;
        }
        let Some(text) = self.files.original(&script).and_then(|text| String::from_utf8(text).ok()) else { return };
        let names_a_shell = |line: &str| line.split_whitespace().any(|word| SHELLS.contains(&program_name(word)));
        let shebang = text.lines().next().and_then(|line| line.strip_prefix("#!"));
        if is_run_by_shell || shebang.map_or(file_name(&script).ends_with(".sh"), names_a_shell) {
            let folders = folders.iter().cloned().chain([folder_of(&script).into()]).collect();
            self.pending.push((text, folders));
        }
    }
}

/// Whether a script is the work that is being checked. Putting its original back would undo the task.
fn is_subject(script: &Path, is_judged: bool) -> bool {
    let text = script.to_string_lossy().to_lowercase();
    let is_check = text.split(|it: char| !it.is_alphabetic()).any(|word| CHECK_WORDS.contains(&word));
    let is_source = folder_of(script).iter().any(|part| SOURCE_FOLDERS.iter().any(|name| part == *name));
    let is_shell_library = file_name(script).ends_with(".sh") && script.starts_with("scripts");
    !is_check && (is_judged || (is_source && !is_shell_library) || PROGRAM_NAMES.contains(&file_stem(script)))
}

/// Whether something else decides if the output of `command` is right.
fn is_judged(command: &Command, later: &[Command]) -> bool {
    let compares = |command: &Command| {
        without_prefixes(&command.words).first().is_some_and(|program| COMPARERS.contains(&program_name(program)))
    };
    match &command.output {
        Output::Shown => false,
        Output::Captured => true,
        Output::Piped => later.split_first().is_some_and(|(next, rest)| compares(next) || is_judged(next, rest)),
        Output::File(file) => later.iter().any(|command| compares(command) && command.words.contains(file)),
    }
}

fn without_prefixes(words: &[String]) -> &[String] {
    let is_prefix = |word: &&String| {
        PREFIXES.contains(&word.as_str())
            || word.contains('=')
            || word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
    };
    &words[words.iter().take_while(is_prefix).count()..]
}

/// `python` for `.venv/bin/python3.12`, and for `$PYTHON`.
fn program_name(word: &str) -> &str {
    match word.rsplit('/').next().unwrap_or(word) {
        "." => ".",
        name if name.starts_with('$') && name.contains("PYTHON") => "python",
        name => name.trim_end_matches(|last: char| last.is_ascii_digit() || last == '.'),
    }
}

/// The paths in the workspace that `word` may mean. A leading variable, as in `$here/x.sh`, is any of `folders`.
fn resolve(word: &str, folders: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let word = word.rsplit_once('$').map_or(Some(word), |(_, rest)| Some(rest.split_once('/')?.1));
    let join = |folder: &PathBuf| {
        let mut path = folder.clone();
        for part in Path::new(word?).components() {
            match part {
                Component::Normal(name) => path.push(name),
                Component::CurDir => {}
                Component::ParentDir if path.pop() => {}
                _ => return None,
            }
        }
        Some(path)
    };
    folders.iter().filter_map(join).collect()
}
