//! The whole product, with a member on each format.

use std::{path::Path, process::Output};

use serde_json::{Value, json};
use tokio::process::Command;
use triggerfish_team::spec::Api;

use crate::server::*;

const READS: usize = 3;

fn role(api: Api) -> String {
    json!(api).as_str().unwrap().into()
}

/// Every third request fails, each time in the next of the passing ways.
fn unreliable(api: Api, first_way: usize, script: fn(Api, &History) -> Turn) -> impl FnMut(&Request) -> Answer {
    let mut requests = 0;
    move |request| {
        requests += 1;
        let void = || Piece::Bytes(call("team_disband", json!({ "result": "void" })).unfinished(api).into());
        match (requests % 3, (first_way + requests / 3) % 5) {
            (0 | 2, _) => script(api, &request.history).into(),
            (_, 0) => error(529, "Overloaded."),
            (_, 1) => error(429, "Slow down.").with_header("retry-after-ms", "50"),
            (_, 2) => Answer::Stream(vec![void(), Piece::Bytes(overloaded(api).into())]),
            (_, 3) => Answer::Stream(vec![void()]),
            (_, _) => Answer::Stream(vec![void(), Piece::Reset]),
        }
    }
}

fn lead(_: Api, history: &History) -> Turn {
    if history.turns() == 0 {
        let send = |turn: Turn, api| turn.and_call("sessions_send", json!({ "to": role(api), "content": "Count." }));
        return FORMATS.into_iter().fold(Turn::default(), send).and_call("wait", json!({ "for": "all" }));
    }
    let heard = history.heard();
    let reports = FORMATS.map(|api| heard.matches(&format!("{} saw {} otters", role(api), 2 * READS)).count());
    call("team_disband", json!({ "result": format!("{reports:?}") }))
}

fn worker(api: Api, history: &History) -> Turn {
    let page = |limit: usize| json!({ "path": "river.txt", "limit": limit });
    match history.turns() {
        READS => say(&format!("{} saw {} otters", role(api), history.heard().matches("an otter").count())),
        turn => say("Reading.").and_call("read_file", page(turn + 1)).and_call("read_file", page(turn + 9)),
    }
}

async fn product(folder: &Path, args: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_triggerfish-team"));
    command.args(args).current_dir(folder.join("work")).env_clear().env("LAB_KEY", KEY);
    command.env("HOME", folder).env("TRIGGERFISH_TEAM_HOME", folder.join("state")).output().await.unwrap()
}

#[tokio::test]
async fn a_team_on_five_formats_completes_while_a_third_of_all_requests_fail() {
    let mut servers =
        vec![("lead".to_owned(), Server::start(Api::Anthropic, unreliable(Api::Anthropic, 2, lead)).await)];
    for (index, api) in FORMATS.into_iter().enumerate() {
        servers.push((role(api), Server::start(api, unreliable(api, index, worker)).await));
    }
    let mut spec = "name = 'five'\ntask = 'Count the otters.'\nmax_lifetime_seconds = 120\n".to_owned();
    for (name, server) in &servers {
        let (api, url, is_lead) = (role(server.api), server.url(), name == "lead");
        spec += &format!("[providers.{name}]\napi = '{api}'\nbase_url = '{url}'\napi_key_env = 'LAB_KEY'\n");
        spec += &format!("[[members]]\nrole = '{name}'\ndescription = 'Counts.'\nis_lead = {is_lead}\n");
        spec += &format!("model = '{name}/{THINKER}'\n");
    }
    let folder = tempfile::tempdir().unwrap();
    let work = folder.path().join("work");
    std::fs::create_dir(&work).unwrap();
    std::fs::write(work.join("team.toml"), spec).unwrap();
    std::fs::write(work.join("river.txt"), "an otter\n").unwrap();

    let run = product(folder.path(), &["run", "team.toml", "--json"]).await;
    product(folder.path(), &["daemon", "stop"]).await;
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));
    let team: Value = serde_json::from_slice(&run.stdout).unwrap();
    assert_eq!(team["result"], "[1, 1, 1, 1, 1]");
    let requests: usize = servers.iter().map(|(_, server)| server.requests().len()).sum();
    assert_eq!((requests, &team["usage"]["model_calls"]), (33, &json!(22)));
    // Ollama doesn't say what it had cached.
    assert_eq!(team["usage"]["cached_tokens"], 18 * CACHED);
}
