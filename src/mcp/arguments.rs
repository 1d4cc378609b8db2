//! What callers may say. The comments on fields are what their models read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// The part of a spec that is open to callers, under the spec's own names.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// A short name.
    pub name: String,
    /// The whole job and what the result must hold. Members know nothing of your conversation.
    pub task: String,
    /// Exactly one has is_lead; it splits the work and gives the result.
    pub members: Vec<Member>,
    /// An idle member is nudged after this long and retired after twice that. Default 300.
    pub idle_timeout_seconds: Option<f64>,
    /// Default 3600.
    pub max_lifetime_seconds: Option<f64>,
    /// The most that members may read: PUBLIC, INTERNAL or CONFIDENTIAL (the default).
    pub classification_ceiling: Option<String>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Member {
    /// Unique in the team.
    pub role: String,
    /// What the member does, and how.
    pub description: String,
    #[serde(default)]
    pub is_lead: bool,
    /// Groups of tools; by default read, where that is allowed.
    pub tools: Option<Vec<String>>,
    /// Work to start on at once, without being asked by the lead.
    pub initial_task: Option<String>,
    /// PROVIDER/MODEL. Leave it out for the user's own choice.
    pub model: Option<String>,
    /// Not above the team's.
    pub classification_ceiling: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    pub team_id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Message {
    pub team_id: String,
    /// Default: the lead.
    pub role: Option<String>,
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Disband {
    pub team_id: String,
    pub reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub team_id: String,
    /// Default 50; at most 3600.
    pub timeout_seconds: Option<f64>,
}
