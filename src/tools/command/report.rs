//! A command's result as text: its output, how it ended, and which limits of the sandbox may explain a failure.

use std::path::Path;

use super::layout::Layout;
use crate::{
    changes::listed,
    classification::{Level, Subject},
    sandbox::{End, Finished},
};

pub fn describe(script: &str, finished: &Finished, layout: Option<&Layout>, subject: Subject) -> String {
    let output = finished.output.to_string();
    let mut notes = Vec::new();
    let failed = finished.end != End::Exited(0);
    if failed || output.trim().is_empty() {
        notes.push(format!("{}{}.", finished.end, if output.trim().is_empty() { "; no output" } else { "" }));
    }
    if matches!(finished.end, End::TimedOut(_)) {
        notes.push("If it needs longer, raise timeout_seconds.".into());
    }
    if finished.output.is_cut() {
        notes.push("For the rest, send the output to a file in $TMPDIR, and read that with grep or sed.".into());
    }
    if let Some(layout) = layout {
        // A hidden folder looks empty, so a command that names one can succeed and mislead.
        let is_named = |path: &Path| path.file_name().is_some_and(|name| script.contains(&*name.to_string_lossy()));
        let hidden: Vec<_> = layout.hidden.iter().filter(|(path, _)| failed || is_named(path)).collect();
        notes.extend(hidden_paths(&hidden, subject));
        if script.contains("git ") {
            notes.extend(git(layout));
        }
        if failed && output.contains(".lock': Read-only file system") {
            notes.push("Git can only read here. Use mv and rm. To take back a change, edit the file: it may hold other people's work too.".into());
        } else if failed {
            notes.extend(limits(layout, subject.taint()));
        }
    }
    let notes = if notes.is_empty() { String::new() } else { format!("\n[{}]", notes.join(" ")) };
    format!("{}{notes}", output.trim_end()).trim_start_matches('\n').into()
}

fn hidden_paths(hidden: &[&(std::path::PathBuf, Level)], subject: Subject) -> Option<String> {
    let lowest = hidden.iter().map(|(_, level)| *level).min()?;
    let advice = match subject.may_read(lowest) {
        Ok(()) => format!("classification = {lowest} reaches that level, and raises the taint"),
        Err(_) => "only a label in the spec's [classification] can change that".into(),
    };
    let names = listed(hidden.iter().map(|(path, level)| format!("{} ({level})", path.display())));
    Some(format!("The sandbox hid {names}; {advice}."))
}

fn git(layout: &Layout) -> Option<String> {
    match layout.git.as_ref()? {
        Ok(view) => view.lacks_history.as_ref().map(|why| format!("Git shows only the last commit's files: {why}.")),
        Err(why) => Some(format!("Git can't be used: {why}.")),
    }
}

fn limits(layout: &Layout, level: Level) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(writable) = &layout.writable {
        let places = writable.iter().map(|path| path.display().to_string()).chain(["$TMPDIR".into(), "$HOME".into()]);
        notes.push(format!("At {level}, it could write only to {}.", listed(places)));
    }
    if !layout.loose_patterns.is_empty() {
        notes.push(format!(
            "Folders where a new file could match the lower label {} are read-only.",
            listed(layout.loose_patterns.iter().cloned())
        ));
    }
    let (network, settings) = match (layout.network, level) {
        (true, _) => ("", "read_paths, write_paths or env"),
        (false, Level::Public) => (" or network", "read_paths, write_paths, env or network = true"),
        (false, _) => (" or network", "read_paths or env"),
    };
    notes.push(format!(
        "Beyond the workspace and toolchains it had no files{network}; if it needs them, the user must set \
         {settings} in the spec's [sandbox]."
    ));
    notes
}
