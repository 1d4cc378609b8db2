//! How long a command takes with many ended teams stored, and then with many teams at work.

use std::{
    fs::File,
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout},
    time::Duration,
};

use crate::{ROOMY, Scale, WORKERS, ask_workers, harness::*, measure::*};

const ROUNDS: usize = 300;
/// A busy team's model takes up to this long, evenly spread.
const LATENCY_MS: u64 = 1000;

pub fn run(scale: Scale) {
    let (world, ended, busy) = (World::new(), scale.of(10_000), scale.of(200));
    world.member("lead", |request| match request.system() {
        system if system.contains("\"ended\"") => disband("Eleven."),
        system if system.contains("\"busy\"") => {
            let question = format!("Count raft {}.", request.step());
            slowly(ask_workers(&question))
        }
        // Held for good, so that no model call is part of the time of `message`.
        _ => say("Heard.").held_by(&Gate::default()),
    });
    WORKERS.iter().for_each(|role| world.member(role, |_| slowly(say(&"Eleven otters. ".repeat(25)))));
    world.spec("name = 'ended'");
    create(&world, ended);
    let team = world.create(&format!("interactive = true\n{ROOMY}"));

    let quiet = sample(&world, &team);
    world.spec(&format!("name = 'busy'\n{ROOMY}"));
    create(&world, busy);
    let (calls, mut loaded) = (world.models.calls(), Vec::new());
    let span = time(|| loaded = sample(&world, &team));
    let rate = (world.models.calls() - calls) as f64 / span.as_secs_f64();

    println!("{ended} ended teams; then {busy} busy ones, making {rate:.0} model calls a second");
    println!("{:16} {:>9} {:>10} {:>12} {:>15}", "", "quiet ms", "/ version", "busy p99 ms", "/ quiet median");
    let version = percentile(&quiet[0].1, 50);
    for ((name, quiet), (_, loaded)) in quiet.iter().zip(&loaded) {
        let (median, p99) = (percentile(quiet, 50), percentile(loaded, 99));
        println!("{name:16} {median:9.2} {:10.1} {p99:12.2} {:15.1}", median / version, p99 / median);
    }
}

fn slowly(reply: Reply) -> Reply {
    reply.after(Duration::from_millis(fastrand::u64(..LATENCY_MS)))
}

/// The commands take turns, so that each meets the same conditions.
fn sample(world: &World, team: &str) -> Vec<(&'static str, Vec<Duration>)> {
    let commands: [&[&str]; 5] =
        [&["--version"], &["status", team], &["list"], &["validate", "team.toml"], &["message", team, "Hello."]];
    let names = ["--version", "status", "list", "validate", "message", "MCP team_status", "one fsync"];
    let mut samples = names.map(|name| (name, Vec::new()));
    let (mut mcp, mut file) = (Mcp::start(world), File::create(world.user.join("synced")).unwrap());
    for _ in 0..ROUNDS {
        let mut times = commands.map(|args| command(world, args)).to_vec();
        times.push(time(|| mcp.ask("tools/call", json!({ "name": "team_status", "arguments": { "team_id": team } }))));
        times.push(time(|| file.write_all(&[1; 4096]).and_then(|()| file.sync_all()).unwrap()));
        samples.iter_mut().zip(times).for_each(|((_, all), time)| all.push(time));
        world.models.forget_requests();
    }
    samples.into()
}

struct Mcp {
    server: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Mcp {
    fn start(world: &World) -> Self {
        let mut server = world.command(&["mcp"]).into_command().spawn().unwrap();
        let mut mcp = Self { lines: BufReader::new(server.stdout.take().unwrap()).lines(), server };
        let client = json!({ "name": "overhead", "version": "1" });
        mcp.ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }));
        mcp.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        mcp
    }

    fn write(&mut self, message: serde_json::Value) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn ask(&mut self, method: &str, params: serde_json::Value) {
        self.write(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }));
        let answer = self.lines.next().unwrap().unwrap();
        assert!(answer.contains(r#""result""#) && !answer.contains(r#""isError":true"#), "{answer}");
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        self.server.wait().unwrap();
    }
}
