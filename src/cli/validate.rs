//! `validate`: checks a spec without a daemon or a model.

use serde_json::json;

use super::{
    arguments::ValidateArgs,
    context::Context,
    error::{Error, Exit, Result},
    launch::{read_spec, surroundings},
    text,
};
use crate::{
    launch::model_note,
    spec::{self, Draft, Overrides, Report},
};

pub fn run(args: ValidateArgs, context: &Context) -> Result<Exit> {
    let checked = spec::check(&read_spec(&args.spec, context)?, &surroundings(context)?, &Overrides::default());
    let output = &context.output;
    if args.format.json {
        output.json(&verdict(&checked))?;
        return Ok(if checked.is_ok() { Exit::Done } else { Exit::Usage });
    }
    let draft = checked.map_err(|errors| Error::diagnostics(errors.to_string()))?;
    if !draft.warnings.is_empty() {
        output.diagnostics(&draft.warnings.to_string());
    }
    output.data(&text::line(&format!("{} is valid: {}", draft.name, draft.roles.join(", "))))?;
    match &draft.team {
        Ok(team) => output.note(&model_note(team, draft.choice.as_ref())),
        Err(_) => output.note("Model: none is named and no key is set, so `create` will look for one in Ollama"),
    }
    Ok(Exit::Done)
}

fn verdict(checked: &std::result::Result<Draft, Report>) -> serde_json::Value {
    match checked {
        Ok(draft) => json!({
            "valid": true,
            "name": draft.name,
            "roles": draft.roles,
            "model": draft.choice.as_ref().map(|choice| &choice.model),
            "errors": [],
            "warnings": draft.warnings.to_json(),
        }),
        Err(errors) => json!({ "valid": false, "errors": errors.to_json(), "warnings": [] }),
    }
}
