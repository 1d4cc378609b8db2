//! `diff` and `undo`.

use super::{
    arguments::{DiffArgs, UndoArgs},
    context::Context,
    error::{Exit, Result},
    render::figures,
};

pub async fn diff(args: DiffArgs, context: &Context) -> Result<Exit> {
    let (diff, output) = (context.client().diff(&args.team.name, args.stat).await?, &context.output);
    output.result(&diff.text)?;
    if !diff.withheld.is_empty() {
        let levels: Vec<_> = diff.withheld.iter().map(|level| level.name()).collect();
        output.note(&format!("Withheld: the changes to {} files", levels.join(" and ")));
    } else if diff.text.is_empty() {
        output.note("The team has changed no files");
    }
    Ok(Exit::Done)
}

pub async fn undo(args: UndoArgs, context: &Context) -> Result<Exit> {
    let (undone, output) = (context.client().undo(&args.team.name, args.force).await?, &context.output);
    output.note(&format!(
        "Put back {} in {}",
        figures::counted(undone.restored as u64, "file"),
        undone.workspace.display()
    ));
    undone.notes.iter().for_each(|note| output.warning(note));
    if let Some(saved) = &undone.saved_in {
        let [from, to] = [&saved.join("."), &undone.workspace].map(|path| path.display().to_string());
        let command = shlex::try_join(["cp", "-RP", &from, &to]).unwrap_or_default();
        output.note(&format!("What that replaced is saved. To get it back: {command}"));
    }
    if args.format.json {
        output.json(&undone)?;
    }
    Ok(Exit::Done)
}
