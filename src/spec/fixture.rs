//! Specs for the tests of the modules above this one.

use super::{Overrides, Source, Surroundings, TeamSpec, check};

impl TeamSpec {
    /// `keys` are the spec's and each member's own, as TOML. The member named `lead` leads.
    pub fn for_test(keys: &str, members: &[(&str, &str)]) -> Self {
        let mut text =
            format!("name = 'crew'\ntask = 'Count the otters.'\nmodel = 'ollama/any'\ninstructions = []\n{keys}\n");
        for (role, keys) in members {
            let is_lead = *role == "lead";
            text += &format!(
                "[[members]]\nrole = '{role}'\ndescription = 'Does the {role} job.'\nis_lead = {is_lead}\n{keys}\n"
            );
        }
        let source = Source::from_stream("team.toml", text.as_bytes()).unwrap();
        let around =
            Surroundings { environment: Default::default(), folder: env!("CARGO_MANIFEST_DIR").into(), config: None };
        check(&source, &around, &Overrides::default()).unwrap_or_else(|report| panic!("{report}")).team.unwrap()
    }
}
