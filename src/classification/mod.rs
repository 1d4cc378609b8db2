//! The one place that decides whether data may flow.
//!
//! Whatever leaves a member is a [`Labelled`] value. Its content is private to this module, and comes out only to a
//! [`Subject`] that takes on its level or to a [`Clearance`] that covers it.

mod flow;
mod level;
mod paths;
mod secrets;

pub use flow::{Clearance, Delivery, Labelled, Refusal, Subject, Text};
pub use level::Level;
pub use paths::{BadPattern, DRAFT_PREFIX, LabelRules, Lowering, Naming, PathLabels, fold_path};
pub use secrets::{Suspicion, holds_secret, is_usual_secret};
