//! The first mistakes that users make. Each ends soon, with the fix.

use serde_json::json;
use tokio::net::TcpSocket;
use triggerfish_team::{
    environment::Environment,
    provider::{ModelInfo, Providers},
    spec::Api,
};

use crate::{caller::*, server::*};

#[tokio::test]
async fn no_key() {
    each_format(|api| async move {
        let spec = spec(&Server::playing(api, []).await, "plain");
        for environment in [Environment::default(), Environment::from_iter([("LAB_KEY", " ")])] {
            assert_has(&Providers::default().inspect(&spec, &environment).await.unwrap_err(), &["LAB_KEY is not set"]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_key_is_trimmed_and_one_with_more_in_it_is_refused_unseen() {
    let server = Server::playing(Api::OpenaiChat, [say("Yes.").into()]).await;
    let (providers, spec) = (Providers::default(), spec(&server, "plain"));
    Caller::among(&providers, &spec, &Environment::from_iter([("LAB_KEY", format!(" {KEY}\r\n"))])).step().await;
    let words = providers.inspect(&spec, &Environment::from_iter([("LAB_KEY", "sk-a\nx: y")])).await.unwrap_err();
    assert!(words.contains("LAB_KEY has a space") && !words.contains("sk-a"), "{words}");
}

#[tokio::test]
async fn a_wrong_key_is_named_by_its_variable_and_never_shown() {
    each_format(|api| async move {
        let server = Server::playing(api, []).await;
        let environment = Environment::from_iter([("LAB_KEY", "sk-the-wrong-key")]);
        let words = Caller::among(&Providers::default(), &spec(&server, "plain"), &environment).failure().await;
        assert_has(&words, &["401 Incorrect API key provided", "[key]", "Check the key in LAB_KEY"]);
        assert!(!words.contains("wrong-key"), "{words}");
    })
    .await;
}

#[tokio::test]
async fn the_key_is_in_no_address_body_or_progress() {
    each_format(|api| async move {
        let server = Server::playing(api, [error(500, &format!("Bad {KEY}")), say("Yes.").into()]).await;
        let mut caller = Caller::of(&server);
        caller.step().await;
        let request = &server.requests()[0];
        let shown = format!("{} {} {:?}", request.uri, request.raw, caller.told());
        assert!(shown.contains("Bad [key]") && !shown.contains(KEY), "{shown}");
    })
    .await;
}

#[tokio::test]
async fn a_server_that_wants_a_key_when_the_spec_names_none() {
    let server = Server::playing(Api::OpenaiChat, []).await;
    let mut spec = spec(&server, "plain");
    spec.provider.api_key_env = None;
    assert_has(&Caller::new(&spec).failure().await, &["provided: none", "`api_key_env` in [providers.lab]"]);
}

#[tokio::test]
async fn a_wrong_model() {
    each_format(|api| async move {
        let error = match api {
            Api::OpenaiChat | Api::OpenaiResponses => json!({ "code": "model_not_found", "message": "No `plian`." }),
            Api::Anthropic => json!({ "type": "not_found_error", "message": "model: plian" }),
            Api::Gemini => json!({ "code": 404, "status": "NOT_FOUND", "message": "models/plian is not found" }),
            Api::Ollama => json!("model 'plian' not found"),
        };
        let server = Server::playing(api, [refuse(404, json!({ "error": error }))]).await;
        let fix = if api == Api::Ollama { "`ollama pull plian`" } else { "`plian` is the provider's name" };
        assert_has(&Caller::new(&spec(&server, "plian")).failure().await, &[fix]);
    })
    .await;
}

#[tokio::test]
async fn a_base_url_without_v1() {
    for api in [Api::OpenaiChat, Api::OpenaiResponses] {
        let server = Server::playing(api, []).await;
        let mut spec = spec(&server, "plain");
        spec.provider.base_url.set_path("");
        assert_has(&Caller::new(&spec).failure().await, &["lab: 404 page not found", &format!("try {}", server.url())]);
    }
}

#[tokio::test]
async fn a_base_url_with_too_much_is_understood_and_its_query_kept() {
    each_format(|api| async move {
        let server = Server::playing(api, [say("Yes.").into()]).await;
        let mut spec = spec(&server, "plain");
        spec.provider.base_url.set_path(match api {
            Api::OpenaiChat => "/v1/chat/completions",
            Api::Gemini => "/v1beta/",
            _ => "/v1/",
        });
        spec.provider.base_url.set_query(Some("api-version=7"));
        Caller::new(&spec).step().await;
        assert_has(server.requests()[0].uri.query().unwrap(), &["api-version=7"]);
    })
    .await;
}

#[tokio::test]
async fn a_web_page_or_a_redirect_in_place_of_a_reply() {
    let page =
        Answer::Status { status: 200, headers: vec![("content-type", "text/html".into())], body: "<html>".into() };
    for (answer, words) in [(page, "a web page"), (error(307, "").with_header("location", "/there"), "to /there")] {
        let server = Server::playing(Api::OpenaiChat, [answer]).await;
        assert_has(&Caller::of(&server).failure().await, &[words, "Check the `base_url`"]);
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_server_that_is_not_running_gets_few_retries() {
    each_format(|api| async move {
        // Bound, so that nobody else can take the port, and not listening.
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let mut spec = spec(&Server::playing(api, []).await, "plain");
        spec.provider.base_url.set_port(Some(socket.local_addr().unwrap().port())).unwrap();
        let fix = if api == Api::Ollama { "`ollama serve`" } else { "that the server is running" };
        assert_has(&Caller::new(&spec).failure().await, &["no answer from http://127.0.0.1:", fix, "tried 3 times"]);
        if api == Api::Ollama {
            assert_has(&Providers::default().inspect(&spec, &environment()).await.unwrap_err(), &[fix]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_model_without_tools() {
    let server = Server::playing(Api::OpenaiChat, [error(400, "smol does not support tools")]).await;
    assert_has(&Caller::new(&spec(&server, "smol")).failure().await, &["`guided = true` in [models.\"lab/smol\"]"]);
}

#[tokio::test]
async fn params_that_would_replace_the_conversation() {
    let mut spec = spec(&Server::playing(Api::OpenaiChat, []).await, "plain");
    spec.params.insert("messages".into(), json!([]));
    let words = Providers::default().model(&spec, &ModelInfo::default(), &environment()).err().unwrap();
    assert_has(&words, &["can't set `messages`"]);
}
