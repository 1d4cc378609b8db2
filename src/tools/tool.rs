//! What a built-in tool consists of. Each tool's file declares one [`Tool`], and `table` lists them.

use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::{Caller, Toolbox, arguments::Arguments, problem::Result};
use crate::spec::{MemberSpec, TeamSpec, ToolGroup};

pub struct Tool {
    pub name: &'static str,
    /// The group that a spec must give a member for it to have this tool.
    pub group: ToolGroup,
    /// Whether running it a second time could do harm. If so, a call that a crash interrupted is not run again.
    pub has_side_effects: bool,
    /// `None` if this member is not offered the tool, although it has the group.
    pub schema: fn(&TeamSpec, &MemberSpec) -> Option<Schema>,
    pub run: for<'a> fn(Invocation<'a>) -> BoxFuture<'a, Result<String>>,
}

/// What a model is told about a tool. Every byte is paid for on every model call.
pub struct Schema {
    pub description: String,
    pub required: Vec<Parameter>,
    pub optional: Vec<Parameter>,
}

/// A name and its JSON Schema.
pub type Parameter = (&'static str, Value);

pub fn string(name: &'static str) -> Parameter {
    (name, json!({"type": "string"}))
}

pub fn integer(name: &'static str) -> Parameter {
    (name, json!({"type": "integer"}))
}

pub fn number(name: &'static str) -> Parameter {
    (name, json!({"type": "number"}))
}

pub fn boolean(name: &'static str) -> Parameter {
    (name, json!({"type": "boolean"}))
}

/// One call of a tool.
pub struct Invocation<'a> {
    pub toolbox: &'a Toolbox,
    pub arguments: Arguments,
    /// A tool raises the caller's taint before it reads anything, so that its errors get the right level too.
    pub caller: &'a mut Caller,
    /// Set by a tool that shows or writes a file: its path and version.
    pub saw: &'a mut Option<(String, String)>,
}
