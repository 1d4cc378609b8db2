//! What the user allowed the server's callers, and the making of a team within that.

use std::path::Path;

use super::arguments::{Create, Member};
use crate::{
    classification::{Clearance, Level},
    launch::{self, Launch, Obstacle},
    spec::{self, Overrides, Source, Surroundings, ToolGroup},
};

pub struct Bounds {
    /// Its folder, with links resolved, is the workspace.
    around: Surroundings,
    tools: Vec<String>,
    overrides: Overrides,
    /// The highest ceiling that a caller may ask for.
    ceiling: Level,
}

impl Bounds {
    /// Checks a team that has all of `tools`, so that a slip in the options or in `config.toml` stops the server at
    /// once, where its user sees it. A missing model or key doesn't: the caller is told, and can pass it on.
    pub fn new(
        around: Surroundings,
        tools: &[String],
        model: Option<String>,
        clearance: Clearance,
    ) -> Result<Self, String> {
        let tools: Vec<_> = tools.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect();
        let (role, description) = ("lead".into(), "Leads.".into());
        let lead = Member { role, description, is_lead: true, tools: Some(tools.clone()), ..Member::default() };
        let trial = Create { name: "trial".into(), task: "None.".into(), members: vec![lead], ..Create::default() };
        let overrides = Overrides { model, ..Overrides::default() };
        spec::check(&source_of(&trial)?, &around, &overrides).map_err(|errors| explain(Obstacle::Spec(errors)))?;
        Ok(Self { around, tools, overrides, ceiling: clearance.0.max(Level::Confidential) })
    }

    pub fn workspace(&self) -> &Path {
        &self.around.folder
    }

    pub fn tools(&self) -> String {
        if self.tools.is_empty() { "none".into() } else { self.tools.join(", ") }
    }

    /// The team goes through every check that a spec does.
    pub async fn prepare(&self, mut team: Create) -> Result<Launch, String> {
        if !self.allows(&ToolGroup::Read) {
            for member in &mut team.members {
                member.tools.get_or_insert_default();
            }
        }
        let launch =
            launch::prepare(&source_of(&team)?, &self.around, self.overrides.clone()).await.map_err(explain)?;
        if let Some(group) = launch.spec.members.iter().flat_map(|member| &member.tools).find(|it| !self.allows(it)) {
            return Err(format!(
                "`{}` is not allowed; members may have: {}. Only the user can allow more, with --allow-tools",
                group.name(),
                self.tools()
            ));
        }
        if launch.spec.ceiling > self.ceiling {
            return Err(format!(
                "no ceiling may be above {}. Only the user can allow more, with --clearance",
                self.ceiling
            ));
        }
        Ok(launch)
    }

    fn allows(&self, group: &ToolGroup) -> bool {
        self.tools.iter().any(|allowed| match group {
            ToolGroup::Mcp(server) => allowed == server,
            built_in => allowed.eq_ignore_ascii_case(built_in.name()),
        })
    }
}

fn source_of(team: &Create) -> Result<Source, String> {
    let text = toml::to_string(team).map_err(|error| error.to_string())?;
    Source::from_stream("the team", text.as_bytes()).map_err(|error| error.to_string())
}

/// Without lines of TOML, which the caller didn't write.
fn explain(obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::Spec(errors) => errors.sentences().collect::<Vec<_>>().join("\n"),
        other => format!("{other}\nThe user sets variables and options where this MCP server is registered."),
    }
}
