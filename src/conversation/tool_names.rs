//! The tools that more than their own module calls by name.

pub const SEND: &str = "sessions_send";
pub const WAIT: &str = "wait";
pub const STATUS: &str = "team_status";
pub const DISBAND: &str = "team_disband";
pub const OPEN: &str = "open_message";
pub const RECALL: &str = "recall";
pub const SUBAGENT: &str = "subagent";

pub const READ: &str = "read_file";
pub const LIST: &str = "list_directory";
pub const SEARCH: &str = "search_files";
