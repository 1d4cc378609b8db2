//! A team's definition: read from TOML, checked, and kept in a form that can't be invalid.
//!
//! A [`Source`] is text. `parse` holds it against the `grammar`, which also gives the JSON Schema, and leaves a `tree`
//! of typed values that know their place. `draft` applies the rules that span several values, one module a topic, and
//! fills in the defaults. No step stops at a fault, so that one [`Report`] has them all.

mod advice;
mod definition;
mod draft;
mod files;
#[cfg(test)]
mod fixture;
mod grammar;
mod inputs;
mod labels;
mod members;
mod models;
mod parse;
mod problems;
mod providers;
mod report;
mod sandbox;
mod schema;
mod secrets;
mod servers;
mod source;
mod switch;
#[cfg(test)]
mod tests;
mod tree;

pub use definition::*;
pub use draft::{Draft, Overrides, Surroundings, check};
pub use inputs::{Input, attach_inputs};
pub use models::{MODEL_VARIABLE, ModelChoice, ModelOrigin};
pub use providers::key_variables;
pub use report::Report;
pub use schema::{config_schema, spec_schema};
pub use source::{Source, Unreadable};
pub use switch::{ModelChange, ModelSettings};
