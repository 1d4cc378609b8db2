//! What the tool itself costs as teams, histories and logs grow, against a scripted model. Linux only.
//!
//! `cargo bench --bench overhead [-- PART…]`. `OVERHEAD_SCALE` multiplies every size; `docs/performance.md` has the
//! figures.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports, reason = "a benchmark needs only a part of it")]
#[path = "../../tests/cli/harness/mod.rs"]
mod harness;

mod commands;
mod fleet;
mod history;
mod measure;

use harness::{Reply, send, wait};

const WORKERS: [&str; 4] = ["north", "east", "south", "west"];
/// So that no limit ends a team while it is measured.
const ROOMY: &str = "
max_lifetime_seconds = 86400
idle_timeout_seconds = 86400
budget.max_model_calls = 100_000_000
providers.test.max_concurrency = 1024
";

#[derive(Clone, Copy)]
struct Scale(f64);

impl Scale {
    fn of(self, size: usize) -> usize {
        (size as f64 * self.0) as usize
    }
}

fn ask_workers(question: &str) -> Reply {
    WORKERS.iter().fold(Reply::default(), |reply, role| reply.and(send(role, question))).and(wait())
}

fn main() {
    let scale = Scale(std::env::var("OVERHEAD_SCALE").map_or(1.0, |scale| scale.parse().unwrap()));
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let parts = [
        ("commands", commands::run as fn(Scale)),
        ("fleet", fleet::run),
        ("history", history::run),
        ("logs", history::logs),
    ];
    for (name, run) in parts {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("# {name}");
            run(scale);
        }
    }
}
