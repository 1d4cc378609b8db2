//! The command line: parse, send a request, render.

pub fn main() -> std::process::ExitCode {
    todo!()
}
