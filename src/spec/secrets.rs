//! Telling a pasted secret from a setting. A spec is stored with its team and often committed, so it must hold none.

/// How the keys of well-known services start.
const KEY_PREFIXES: &[&str] = &[
    "sk-",
    "sk_",
    "gsk_",
    "xai-",
    "hf_",
    "AIza",
    "AKIA",
    "ghp_",
    "gho_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
];
/// No key is shorter, and few words are as long.
const KEY_LENGTH: usize = 20;
/// The last word of the name of something secret.
const SECRET_WORDS: &[&str] =
    &["apikey", "auth", "authorization", "cookie", "key", "pass", "passwd", "password", "pat", "secret", "token"];

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

fn is_secret_word(word: &str) -> bool {
    SECRET_WORDS.iter().any(|secret| secret.eq_ignore_ascii_case(word))
}

/// Whether the text has a well-known kind of key in it, or a URL with a password.
pub(super) fn holds_credential(text: &str) -> bool {
    let is_key = |token: &str| {
        token.len() >= KEY_LENGTH
            && KEY_PREFIXES.iter().any(|prefix| token.starts_with(prefix))
            && token.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
    };
    let has_password = |after_scheme: &str| {
        let authority = after_scheme.split(['/', ' ', '"']).next().unwrap_or_default();
        let password = authority.rsplit_once('@').and_then(|(user, _)| user.split_once(':'));
        password.is_some_and(|(_, password)| !password.starts_with("${"))
    };
    text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_')).any(is_key)
        || text.split("://").skip(1).any(has_password)
}

/// Whether the text has a long run of letters and digits, as keys have and names don't.
pub(super) fn looks_random(text: &str) -> bool {
    words(text).any(|word| word.len() >= KEY_LENGTH && word.contains(|c: char| c.is_ascii_digit()))
}

/// Whether a variable, header, option or query parameter of this name is given a secret itself, and not a `${NAME}`,
/// a path or a switch.
pub(super) fn is_literal(name: &str, value: &str) -> bool {
    let harmless = value.contains("${")
        || value.starts_with(['/', '.', '~', '-'])
        || ["", "0", "1", "true", "false", "none"].iter().any(|switch| switch.eq_ignore_ascii_case(value));
    holds_credential(value) || (!harmless && words(name).next_back().is_some_and(is_secret_word))
}

/// Whether a line of a file is better not repeated. It need not be valid TOML, so this errs on the safe side.
pub(super) fn may_be_in(line: &str) -> bool {
    holds_credential(line)
        || looks_random(line)
        || words(line).any(is_secret_word)
        || (line.contains("url") && line.contains('@'))
}
