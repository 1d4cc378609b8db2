//! MCP servers as members' tools.

use std::fs::File;

use crate::harness::*;

pub const MCP_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp_server.sh");

#[cfg(target_os = "linux")]
#[test]
fn a_server_dies_with_the_daemon_and_is_started_again() {
    let world = World::new();
    let tool = |name: &str| call(&format!("notes__{name}"), json!({}));
    world.member_with("lead", "tools = ['notes']", steps([tool("hang"), tool("note"), disband("Done.")]));
    // The server's `hang` leaves this running, and it takes no notice of a closed input.
    world.write("sleep", "#!/bin/sh\nflock held /bin/sleep 600");
    world.shell("chmod +x sleep; touch held").run().exits(0);
    let env = format!("env.PATH = '{}:/usr/bin:/bin'", world.work.display());
    world.create(&format!("[mcp_servers.notes]\ncommand = 'sh'\nargs = ['{MCP_SERVER}', 'calls', '600']\n{env}"));
    let is_held = || File::open(world.work.join("held")).unwrap().try_lock_shared().is_err();
    until("the server's child runs", is_held);
    world.kill_daemon();
    until("the server's child has gone", || !is_held());
    world.run(&["wait", "crew"]).exits(0);
    let heard = world.models.requests("lead").pop().unwrap().heard();
    assert!(heard.contains("interrupted") && heard.contains("noted"), "{heard}");
}
