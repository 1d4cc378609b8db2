//! What is tried and looked up before a team starts.

use super::{McpCatalogue, Toolbox};
use crate::{
    classification::Clearance,
    sandbox,
    spec::{SandboxMode, TeamSpec},
};

impl Toolbox {
    /// Before a team starts: tries the sandbox, if the spec needs it. Gives notes for a creator of this `clearance`. An
    /// error says how to fix it.
    pub async fn try_sandbox(&self, clearance: Clearance) -> Result<Vec<String>, String> {
        let spec = &self.setup.spec;
        let confines_servers = spec.mcp_servers.values().any(|server| self.setup.confines(server));
        if spec.sandbox.mode == SandboxMode::None || !(spec.runs_commands() || confines_servers) {
            return Ok(Vec::new());
        }
        sandbox::probe(&self.setup.environment).await?;
        let history = self.history_note(clearance).await.map_err(|error| error.to_string())?;
        Ok(history.into_iter().chain(self.sandbox_notes()).collect())
    }

    /// Lists the MCP servers' tools.
    pub async fn catalogue(&self) -> Result<McpCatalogue, String> {
        self.servers.catalogue(self).await
    }

    async fn history_note(&self, clearance: Clearance) -> std::io::Result<Option<String>> {
        let (workspace, default) = (self.workspace().await?, self.setup.spec.labels.default);
        let judge = self.jobs.blocking(move |stop| {
            let repository = workspace.repository.as_ref().filter(|repository| repository.top == workspace.path)?;
            let history = repository.history(&workspace.labels, stop);
            let (level, cause) = (history.level, history.cause?);
            // The cause includes a file's name, which is as secret as the folder that holds it.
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
