//! Splits shell text into its simple commands, well enough to see what each one runs. Nothing is expanded.

use std::{iter::Peekable, mem::take, str::Chars};

/// Substitutions nested deeper are read as plain text.
const MAX_DEPTH: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Command {
    /// Without quotes. A command substitution leaves a `$`.
    pub words: Vec<String>,
    pub output: Output,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) enum Output {
    #[default]
    Shown,
    /// To the next command.
    Piped,
    /// Into a word of another command.
    Captured,
    File(String),
}

pub(super) fn commands(text: &str) -> Vec<Command> {
    let mut commands = Vec::new();
    read(&mut text.chars().peekable(), None, 0, &mut commands);
    commands
}

/// Reads up to `end`, which closes a substitution.
fn read(chars: &mut Peekable<Chars>, end: Option<char>, depth: usize, commands: &mut Vec<Command>) {
    let mut draft = Draft::default();
    let mut quote = None;
    while let Some(next) = chars.next() {
        match (quote, next) {
            (Some(open), _) if next == open => quote = None,
            (Some('\''), _) => draft.word.push(next),
            (_, '\\') => draft.word.extend(chars.next().filter(|escaped| *escaped != '\n')),
            (None, _) if Some(next) == end => break,
            (_, '`') if depth < MAX_DEPTH => {
                draft.word.push('$');
                read(chars, Some('`'), depth + 1, commands);
            }
            (_, '$') | (None, '<') if depth < MAX_DEPTH && chars.next_if_eq(&'(').is_some() => {
                draft.word.push('$');
                read(chars, Some(')'), depth + 1, commands);
            }
            (Some(_), _) => draft.word.push(next),
            (None, '\'' | '"') => quote = Some(next),
            (None, '#') if draft.word.is_empty() => while chars.next_if(|next| *next != '\n').is_some() {},
            (None, '>' | '<') => {
                let is_output = next == '>' && draft.word != "2";
                if matches!(&*draft.word, "1" | "2") {
                    draft.word.clear();
                }
                draft.end_word();
                while chars.next_if(|next| matches!(next, '>' | '<' | '&')).is_some() {}
                draft.role = if is_output { Role::Output } else { Role::Skipped };
            }
            (None, '|') if chars.next_if_eq(&'|').is_none() => {
                draft.end_word();
                draft.command.output = Output::Piped;
                draft.end_command(false, commands);
            }
            (None, '|' | ';' | '&' | '\n' | '(' | ')') => draft.end_command(end.is_some(), commands),
            (None, _) if next.is_whitespace() => draft.end_word(),
            (None, _) => draft.word.push(next),
        }
    }
    draft.end_command(end.is_some(), commands);
}

#[derive(Default)]
struct Draft {
    command: Command,
    word: String,
    role: Role,
}

/// What the word that is being read is to its command.
#[derive(Default)]
enum Role {
    #[default]
    Argument,
    Output,
    Skipped,
}

impl Draft {
    fn end_word(&mut self) {
        if self.word.is_empty() {
            return;
        }
        let word = take(&mut self.word);
        match take(&mut self.role) {
            Role::Argument => self.command.words.push(word),
            Role::Output => self.command.output = Output::File(word),
            Role::Skipped => {}
        }
    }

    fn end_command(&mut self, is_captured: bool, commands: &mut Vec<Command>) {
        self.end_word();
        let mut command = take(self).command;
        if is_captured && command.output == Output::Shown {
            command.output = Output::Captured;
        }
        commands.extend((!command.words.is_empty()).then_some(command));
    }
}
