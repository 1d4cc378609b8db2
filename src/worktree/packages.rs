//! Installed packages that live among a project's files. Git ignores them, and a sandboxed command has no network to
//! get them again, so without a copy no test could pass in a worktree.

use std::path::Path;

use tokio::process::Command;

use super::git::Git;

/// A virtual environment is not among them, since it can't be moved.
const FOLDER: &str = "node_modules/";

/// Copies each such folder from the workspace `from` to the workspace `to`. Gives a note on each that it could not.
pub async fn copy(checkout: &Git, from: &Path, fresh: &Git, to: &Path) -> Result<Vec<String>, String> {
    let ignored =
        checkout.text(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]).await?;
    let mut notes = Vec::new();
    for folder in ignored.split('\0').filter(|path| Path::new(path).ends_with(FOLDER)) {
        let target = to.join(folder);
        let Some(holder) = target.parent().filter(|holder| holder.is_dir()) else { continue };
        // What only an uncommitted rule ignores would end on the branch.
        if fresh.run(&["check-ignore".as_ref(), target.as_os_str()], &[]).await.is_err() {
            continue;
        }
        let mut command = Command::new("/bin/cp");
        command.arg("-RPp").arg(from.join(folder.trim_end_matches('/'))).arg(holder).kill_on_drop(true);
        if !command.output().await.is_ok_and(|output| output.status.success()) {
            notes.push(format!("not all of {folder} could be copied to the worktree"));
        }
    }
    Ok(notes)
}
