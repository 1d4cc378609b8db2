//! The level of each path in a workspace.

use std::{collections::BTreeMap, path::Path};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::Level;

/// The spec's `[classification]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LabelRules {
    /// For paths that nothing matches.
    pub default: Level,
    /// Gitignore-style patterns, relative to the workspace.
    pub patterns: BTreeMap<Level, Vec<String>>,
}

impl LabelRules {
    /// Whether the spec labels nothing, so that only the usual secrets are above `PUBLIC`.
    pub fn is_plain(&self) -> bool {
        self.default == Level::Public
            && self.patterns.iter().all(|(level, list)| *level == Level::Public || list.is_empty())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{pattern:?} is not a valid pattern: {cause}")]
pub struct BadPattern {
    pub pattern: String,
    pub cause: String,
}

/// [`LabelRules`], ready for matching.
pub struct PathLabels {
    default: Level,
    highest_first: Vec<(Level, Gitignore)>,
}

impl PathLabels {
    pub fn new(rules: &LabelRules) -> Result<Self, BadPattern> {
        let mut highest_first = Vec::new();
        for (level, patterns) in rules.patterns.iter().rev() {
            let bad =
                |pattern: &str, cause: ignore::Error| BadPattern { pattern: pattern.into(), cause: cause.to_string() };
            let mut builder = GitignoreBuilder::new("");
            for pattern in patterns {
                builder.add_line(None, pattern).map_err(|cause| bad(pattern, cause))?;
            }
            highest_first.push((*level, builder.build().map_err(|cause| bad(&patterns.join(", "), cause))?));
        }
        Ok(Self { default: rules.default, highest_first })
    }

    /// `path` is relative to the workspace, with its links resolved.
    pub fn level_of(&self, path: &Path, is_dir: bool) -> Level {
        let matched =
            self.highest_first.iter().find(|(_, set)| set.matched_path_or_any_parents(path, is_dir).is_ignore());
        matched.map_or(self.default, |(level, _)| *level)
    }
}
