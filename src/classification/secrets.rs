//! The usual secrets: files that are `RESTRICTED` without the spec's saying so. Paths here are in lower case.

/// How far a name shows that a file is a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspicion {
    Certain,
    /// Files of this name are as often harmless, so [`holds_secret`] decides.
    ByContent,
}

const FOLDERS: &[&str] = &[
    ".aws",
    ".azure",
    ".config/gcloud",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".password-store",
    ".ssh",
    "library/keychains",
];
const FILES: &[&str] = &[
    ".bash_history",
    ".cargo/credentials",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".credentials.json",
    ".dev.vars",
    ".docker/config.json",
    ".dockercfg",
    ".gem/credentials",
    ".git-credentials",
    ".htpasswd",
    ".my.cnf",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".vault-token",
    ".zsh_history",
    "_netrc",
    "credentials.json",
    "credentials.tfrc.json",
    "credentials.toml",
    "huggingface/token",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "kubeconfig",
    "master.key",
    "secrets.json",
    "secrets.toml",
];
const ENDINGS: &[&str] = &[".jks", ".kdbx", ".keystore", ".p12", ".pfx", ".ppk", ".tfstate", ".tfstate.backup"];
const DOUBTFUL_FILES: &[&str] = &[
    ".envrc",
    ".gitconfig",
    ".m2/settings.xml",
    ".npmrc",
    ".yarnrc.yml",
    "auth.json",
    "credentials",
    "gradle.properties",
    "secrets.yaml",
    "secrets.yml",
];
const DOUBTFUL_ENDINGS: &[&str] =
    &[".asc", ".key", ".p8", ".pem", ".tfvars", "-key", "_key", "_ecdsa", "_ed25519", "_rsa", "key.json"];
const DOUBTFUL_JSON: &[&str] = &["adminsdk", "client_secret", "credentials", "service-account", "service_account"];
const EXAMPLE_WORDS: &[&str] = &["defaults", "dist", "example", "sample", "schema", "template", "tmpl", "tpl"];
const FIXTURE_WORDS: &[&str] =
    &["example", "examples", "fixture", "fixtures", "spec", "test", "testdata", "testing", "tests"];
/// What these hold was published.
const PACKAGE_FOLDERS: &[&str] = &["node_modules", "site-packages"];
const SECRET_SETTINGS: &[&str] = &["_auth", "_key", "apikey", "authorization", "passw", "secret", "token"];

/// Whether a path's name alone, in any letter case, shows it to be a secret.
pub fn is_usual_secret(path: &std::path::Path, is_dir: bool) -> bool {
    suspect(&super::fold_path(path), is_dir) == Some(Suspicion::Certain)
}

pub(super) fn suspect(path: &str, is_dir: bool) -> Option<Suspicion> {
    let (holder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let folder = if is_dir { path } else { holder };
    let ends = folder.match_indices('/').map(|(end, _)| end).chain([folder.len()]);
    let (suspicion, above) = match ends.into_iter().map(|end| &folder[..end]).find(|it| is_one_of(it, FOLDERS)) {
        Some(secret_folder) => (Suspicion::Certain, secret_folder),
        None => (suspect_file(path, name).filter(|_| !is_dir)?, holder),
    };
    (!above.split('/').any(|folder| PACKAGE_FOLDERS.contains(&folder))).then_some(suspicion)
}

fn suspect_file(path: &str, name: &str) -> Option<Suspicion> {
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let is_dotenv = name.ends_with(".env") || [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start));
    if is_dotenv {
        (!has_word(name, EXAMPLE_WORDS) && !name.ends_with(".d.ts")).then_some(Suspicion::Certain)
    } else if is_one_of(path, FILES) || ends_in(ENDINGS) {
        Some(Suspicion::Certain)
    } else {
        let is_account = name.ends_with(".json") && DOUBTFUL_JSON.iter().any(|part| name.contains(part));
        let is_doubtful = is_account || is_one_of(path, DOUBTFUL_FILES) || ends_in(DOUBTFUL_ENDINGS);
        (is_doubtful && !has_word(name, EXAMPLE_WORDS)).then_some(Suspicion::ByContent)
    }
}

/// Whether the last parts of `path` are one of `tails`.
fn is_one_of(path: &str, tails: &[&str]) -> bool {
    tails.iter().filter_map(|tail| path.strip_suffix(tail)).any(|rest| rest.is_empty() || rest.ends_with('/'))
}

fn has_word(text: &str, words: &[&str]) -> bool {
    text.split(['/', '.', '-', '_']).any(|word| words.contains(&word))
}

pub(super) fn is_in_fixture_folder(path: &str) -> bool {
    path.rsplit_once('/').is_some_and(|(folder, _)| has_word(folder, FIXTURE_WORDS))
}

/// Whether a key file or a settings file holds a private key, a password or a token.
pub fn holds_secret(content: &[u8]) -> bool {
    let text = encoding_rs::UTF_8.decode(content).0.to_lowercase();
    if text.contains("-----begin ") {
        return text.contains("private key");
    }
    let is_bare_key = |word: &str| word.len() >= 16 && word.chars().all(|c| c.is_alphanumeric() || "+/=_-".contains(c));
    let is_binary_key = content.first() == Some(&0x30) && text.contains('\u{fffd}');
    is_binary_key || is_bare_key(text.trim()) || text.lines().any(sets_secret)
}

fn sets_secret(line: &str) -> bool {
    let has_login = line.split("://").skip(1).any(|url| url.split('/').next().is_some_and(|host| host.contains('@')));
    let value = SECRET_SETTINGS.iter().find_map(|name| line.split_once(name)?.1.split_once(['=', ':', '>']));
    // `${NPM_TOKEN}` only says where the secret is.
    let is_literal = |value: &str| value.trim_matches([' ', '"', '\'']).chars().next().is_some_and(|c| c != '$');
    has_login || value.is_some_and(|(_, value)| is_literal(value))
}
