//! Enforces a plan on macOS, as a profile for `sandbox-exec`. Of two rules that match, the later wins.
#![cfg_attr(target_os = "linux", allow(dead_code))]

use std::{io, path::Path, process::Command};

use super::{Place, Plan};

pub const PROGRAM: &str = "sandbox-exec";
pub const REMEDY: &str = "It needs /usr/bin/sandbox-exec, which can't run inside another sandbox.";

const BASE: &str = r#"(version 1)
(deny default)
(allow process-fork process-exec sysctl-read pseudo-tty file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow ipc-posix-sem)
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* (literal "/dev/null") (literal "/dev/zero") (subpath "/dev/fd"))
"#;
const NETWORK: &str = r#"(allow system-socket)
(allow network* (local ip) (remote ip))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"#;

pub fn command(plan: &Plan, words: &[&str]) -> io::Result<Command> {
    let (profile, paths) = profile(plan);
    let mut command = Command::new(&plan.enforcer);
    for (number, path) in paths.into_iter().enumerate() {
        let mut definition = std::ffi::OsString::from(format!("-DP{number}="));
        definition.push(path);
        command.arg(definition);
    }
    command.args(["-p", &profile, "--"]).args(words).env_clear().envs(&plan.variables).current_dir(&plan.folder);
    Ok(command)
}

/// Paths are parameters, so that no file's name can be read as a rule.
fn profile(plan: &Plan) -> (String, Vec<&Path>) {
    let (mut text, mut paths) = (format!("{BASE}{}", if plan.network { NETWORK } else { "" }), Vec::new());
    let mut rule = |action: &str, filter: &str, path| {
        text.push_str(&format!("({action} ({filter} (param \"P{}\")))\n", paths.len()));
        paths.push(path);
    };
    let stand_ins = plan.places.values().filter_map(|place| match place {
        Place::Replaced { by, writable } if *by != plan.mask => Some((by, Some(*writable))),
        _ => None,
    });
    let own = plan.places.iter().filter_map(|(path, place)| match place {
        Place::Shown { writable } => Some((path, Some(*writable))),
        Place::Emptied | Place::Replaced { .. } => Some((path, None)),
        Place::Link { .. } => None,
    });
    for (path, writable) in own.chain(stand_ins) {
        rule(if writable.is_some() { "allow file-read*" } else { "deny file-read*" }, "subpath", path.as_path());
        rule(if writable == Some(true) { "allow file-write*" } else { "deny file-write*" }, "subpath", path);
    }
    // Nothing that is guarded may be carried off with a folder above it.
    let holders: std::collections::BTreeSet<_> = plan.places.keys().flat_map(|path| path.ancestors()).collect();
    holders.into_iter().for_each(|path| rule("deny file-write-unlink", "literal", path));
    text.push_str("(deny file-link)\n");
    (text, paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_path_is_denied_after_its_folder_is_allowed_and_is_never_part_of_the_text() {
        let mut plan = Plan {
            places: [].into(),
            variables: [].into(),
            network: false,
            folder: "/w".into(),
            sources: [].into(),
            mask: "/mask".into(),
            enforcer: PROGRAM.into(),
        };
        plan.hide("/w/\")(allow default)".into(), true);
        plan.show("/w".into(), true);
        let (text, paths) = profile(&plan);
        assert_eq!([paths[1], paths[2]], ["/w", "/w/\")(allow default)"].map(Path::new));
        let rules = "(allow file-write* (subpath (param \"P1\")))\n(deny file-read* (subpath (param \"P2\")))";
        assert!(text.contains(rules) && !text.contains("allow default") && !text.contains("network"), "{text}");
    }
}
