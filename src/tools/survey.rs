//! What is tried and looked up before a team starts.

use super::{Survey, Toolbox};
use crate::{
    classification::Clearance,
    sandbox,
    spec::{SandboxMode, TeamSpec},
};

impl Toolbox {
    /// Before a team starts: tries the sandbox and lists the MCP servers' tools, where the spec needs them. Gives
    /// notes for a creator of this `clearance` too. An error says how to mend it.
    pub async fn survey(&self, clearance: Clearance) -> Result<(Survey, Vec<String>), String> {
        let mut notes = Vec::new();
        if self.setup.spec.runs_commands() && self.setup.spec.sandbox.mode == SandboxMode::Os {
            sandbox::probe(&self.setup.environment).await?;
            notes.extend(self.history_note(clearance).await.map_err(|error| error.to_string())?);
            notes.extend(self.sandbox_notes());
        }
        Ok((self.servers.survey(&self.setup).await?, notes))
    }

    async fn history_note(&self, clearance: Clearance) -> std::io::Result<Option<String>> {
        let (workspace, default) = (self.workspace().await?, self.setup.spec.labels.default);
        let judge = self.jobs.blocking(move |stop| {
            let repository = workspace.repository.as_ref().filter(|repository| repository.top == workspace.path)?;
            let history = repository.history(&workspace.labels, stop);
            let (level, cause) = (history.level, history.cause?);
            // The cause names a file, and a name has the level of its folder.
            let since = if clearance.covers(level) { format!(", since {cause}") } else { String::new() };
            Some(format!(
                ".git is {level}{since}. Lower commands get the last commit's files without the history. To lift that, \
                 add `{default} = [\".git\"]` under [classification]."
            ))
        });
        Ok(judge.await)
    }

    fn sandbox_notes(&self) -> impl Iterator<Item = String> {
        let TeamSpec { labels, sandbox, .. } = &*self.setup.spec;
        let everywhere = labels.lowering(labels.default).filter(|lowering| lowering.stem.as_os_str().is_empty());
        let read_only = everywhere.map(|lowering| {
            format!(
                "Commands can't write to the workspace, since a new file anywhere could match the lower label {}. \
                 Label a folder in its place.",
                lowering.pattern
            )
        });
        let unset = sandbox.env.iter().filter(|name| self.setup.environment.get(name).is_none());
        read_only.chain(unset.map(|name| format!("{name} is not set, so commands will run without it.")))
    }
}
