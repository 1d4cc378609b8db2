//! A team's definition: read from TOML, checked, and kept in a form that can't be invalid.

mod definition;

pub use definition::*;
