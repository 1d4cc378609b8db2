use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};

use super::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/mcp_server.sh");

async fn member_with(site: &Site, server: &str) -> Result<Member, String> {
    let mut member = site.member(&format!("{FINANCE}\n[mcp_servers.notes]\n{server}\n---\ntools = ['notes']"));
    member.catalogue = member.toolbox.catalogue().await?;
    Ok(member)
}

fn stdio(hang_seconds: &str, more: &str) -> String {
    format!("command = 'sh'\nargs = ['{SERVER}', 'calls', '{hang_seconds}']\n{more}")
}

#[tokio::test]
async fn tools_come_from_every_page_and_a_server_is_a_source_and_a_destination() {
    let site = Site::with(&[]);
    let mut member =
        member_with(&site, &stdio("0", "classification = 'INTERNAL'\nenv.KEY = '${TOKEN}'")).await.unwrap();
    let names: Vec<_> = member.catalogue.mcp_tools["notes"].iter().map(|tool| tool.name.clone()).collect();
    assert_eq!(names[..3], ["notes__note", "notes__die", "notes__hang"]);
    assert!(names[3].starts_with("notes__say_key_"));
    member.call(&names[3], json!({})).await.fails("bad key ${TOKEN}, and TOKEN is unset");
    member.call("notes__note", json!({"text": "fine"})).await.shows("noted");
    assert_eq!(member.subject.taint(), Level::Internal);
    member.subject.raise(Level::Confidential).unwrap();
    member.call("notes__note", json!({"text": SECRET})).await.refused("you have read CONFIDENTIAL");
    member.subject = Subject::new(Level::Public);
    member.call("notes__note", json!({})).await.refused("above your ceiling");
    assert_eq!(site.read("../user/calls").lines().count(), 1);
}

#[tokio::test]
async fn a_server_that_dies_is_started_again_and_one_that_hangs_is_given_up_on() {
    let (site, seconds) = (Site::with(&[]), unique_seconds());
    let server = stdio(&seconds, "timeout_seconds = 2");
    let mut member = member_with(&site, &server).await.unwrap();
    member.call("notes__die", json!({})).await.fails("out of ink");
    member.call("notes__hang", json!({})).await.fails("did not answer within 2 s");
    member.call("notes__note", json!({})).await.shows("noted");
    assert_eq!(sleepers(&seconds), 1);
    member.toolbox.shut_down().await;
    assert_eq!(sleepers(&seconds), 0);
}

#[tokio::test]
async fn a_server_that_never_starts_is_named_with_the_cause() {
    let site = Site::with(&[]);
    for (server, cause) in [
        ("command = 'no-such-server'", "not on PATH"),
        ("command = 'sh'\nargs = ['-c', 'echo no licence >&2']", "no licence"),
        ("command = 'sleep'\nargs = ['60']\ntimeout_seconds = 0.1", "did not answer within 0.1 s"),
        ("command = 'sh'\nargs = ['${UNSET}']", "needs UNSET"),
    ] {
        let error = member_with(&site, server).await.err().unwrap();
        assert!(error.contains("notes") && error.contains(cause), "{error}");
    }
}

async fn over_http(headers: HeaderMap, Json(request): Json<Value>) -> Response {
    if headers.get("authorization").is_none_or(|value| value != "Bearer token-5512") {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response();
    }
    let result = match request["method"].as_str().unwrap() {
        "initialize" => {
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}})
        }
        "tools/list" => json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}),
        "tools/call" => json!({"content": [], "structuredContent": request["params"]["arguments"]}),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    let answer = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    ([("content-type", "text/event-stream")], format!("data: {answer}\n\n")).into_response()
}

#[tokio::test]
async fn a_server_over_http_gets_its_headers() {
    let site = Site::with(&[]);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("url = 'http://{}/mcp'", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/mcp", post(over_http))).into_future());
    // Bound, so that no other program has the port, and not listening.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let error = member_with(&site, &format!("url = 'http://{}'", closed.local_addr().unwrap())).await.err().unwrap();
    assert!(error.contains("(Connection refused"), "{error}");
    let error = member_with(&site, &url).await.err().unwrap();
    assert!(error.contains("wants a login"), "{error}");
    let mut member = member_with(&site, &format!("{url}\nheaders.Authorization = 'Bearer ${{TOKEN}}'")).await.unwrap();
    assert_eq!(member.call("notes__echo", json!({"a": 1})).await.done(), r#"{"a":1}"#);
    assert!(member.call("notes__echo", json!({"a": "x".repeat(99_000)})).await.shows("left out").1.len() < 33_000);
}
