//! The choice of a model, the built-in providers, and `config.toml`.

use super::*;

fn chosen(desk: &Desk, top: &str) -> (String, ModelOrigin) {
    let choice = desk.draft(&spec_with(top, "")).choice.unwrap();
    (choice.model, choice.origin)
}

fn provider_of(desk: &Desk, model: &str, tables: &str) -> ProviderSpec {
    desk.team(&spec_with(&format!("model = '{model}'"), tables)).models.into_values().next().unwrap().provider
}

#[test]
fn the_model_is_the_first_that_anything_names() {
    let (key, variable) = (("OPENAI_API_KEY", "k"), (MODEL_VARIABLE, "ollama/variable"));
    let mut desk = Desk::new();
    assert_eq!(chosen(&desk, ""), ("ollama/found".into(), ModelOrigin::Ollama));
    desk = desk.variables(&[key]);
    assert_eq!(chosen(&desk, "").1, ModelOrigin::Key("OPENAI_API_KEY".into()));
    desk = desk.config("model = 'ollama/config'");
    assert_eq!(chosen(&desk, ""), ("ollama/config".into(), ModelOrigin::Config));
    desk = desk.variables(&[key, variable]);
    assert_eq!(chosen(&desk, ""), ("ollama/variable".into(), ModelOrigin::Variable));
    assert_eq!(chosen(&desk, "model = 'ollama/spec'"), ("ollama/spec".into(), ModelOrigin::Spec));
    desk.overrides.model = Some(" Ollama/Option ".into());
    assert_eq!(chosen(&desk, "model = 'ollama/spec'"), ("ollama/Option".into(), ModelOrigin::Option));
    assert_eq!(desk.team(&spec_with("", "model = 'ollama/own'")).members[0].model, "ollama/own");
    desk.warns(&spec_with("", "model = 'ollama/own'"), "--model changes nothing");
}

#[test]
fn a_spec_without_a_model_is_valid_but_no_team() {
    let mut desk = Desk::new().variables(&[("ANTHROPIC_API_KEY", " ")]);
    desk.overrides.ollama_model = None;
    assert_eq!(desk.draft(&spec_with("", "")).team.unwrap_err().base_url.as_str(), "http://127.0.0.1:11434/");
}

#[test]
fn keys_are_tried_in_order() {
    let keys: Vec<_> = key_variables().map(|name| (name, "k")).collect();
    let providers: Vec<_> = (0..keys.len())
        .map(|unset| Desk::new().variables(&keys[unset..]).team(&spec_with("", "")))
        .map(|team| team.models.into_values().next().unwrap().provider)
        .map(|provider| format!("{} {}", provider.name, provider.api_key_env.unwrap()))
        .collect();
    assert_eq!(
        providers,
        [
            "anthropic ANTHROPIC_API_KEY",
            "openai OPENAI_API_KEY",
            "gemini GEMINI_API_KEY",
            "gemini GOOGLE_API_KEY",
            "openrouter OPENROUTER_API_KEY"
        ]
    );
}

#[test]
fn a_model_is_split_at_its_first_slash() {
    let desk = Desk::new();
    let team = desk.team(&spec_with("model = 'openrouter/meta/llama:free'", ""));
    assert_eq!(team.models["openrouter/meta/llama:free"].name, "meta/llama:free");
    desk.refuses(&spec_with("model = 'gpt-5'", ""), "is not PROVIDER/MODEL");
    desk.refuses(&spec_with("model = 'openai/'", ""), "is not PROVIDER/MODEL");
    desk.refuses(&spec_with("model = 'antropic/x'", ""), "did you mean `anthropic`?");
    desk.refuses(&spec_with("model = 'lab/x'", ""), "add a [providers.NAME] table");
    desk.refuses(&spec_with("model = 'lab/x'", "model = 'ollama/x'"), "unknown provider");
    Desk::new().variables(&[(MODEL_VARIABLE, "x")]).refuses(&spec_with("", ""), MODEL_VARIABLE);
}

#[test]
fn tables_of_providers_and_models_are_checked() {
    let desk = Desk::new();
    desk.refuses(&spec_with("", "[providers.lab]\napi = 'ollama'"), "needs `base_url`");
    desk.refuses(&spec_with("", "[providers.antropic]\nclassification_ceiling = 'PUBLIC'"), "provider `anthropic`?");
    desk.refuses(&spec_with("", "[providers.openai]\n[providers.OpenAI]"), "twice");
    desk.refuses(&spec_with("", "[models.'openai/x']\nparams = { stream = false }"), "can't set `stream`");
    desk.refuses(&spec_with("", "[models.'openai/x']\nusd_per_million_tokens = { input = 1 }"), "`output` is missing");
}

#[test]
fn the_spec_wins_over_the_config_key_by_key() {
    let desk = Desk::new().config(
        "[providers.lab]\napi = 'ollama'\nbase_url = 'http://lab.example'\nclassification_ceiling = 'INTERNAL'\n\
         max_retries = 1\n[models.'elsewhere/x']\nguided = true\n[mcp_servers.db]\ncommand = 'db'\nargs = ['a']",
    );
    let own = "tools = ['db']\n[providers.lab]\nmax_retries = 2\n[mcp_servers.db]\ncommand = 'other'";
    let team = desk.team(&spec_with("model = 'lab/x'", own));
    let provider = &team.models["lab/x"].provider;
    assert_eq!((provider.api, provider.max_retries, team.members[0].ceiling), (Api::Ollama, 2, Level::Internal));
    let whole = McpTransport::Stdio { command: "other".into(), args: Vec::new(), env: Default::default(), cwd: None };
    assert_eq!(team.mcp_servers["db"].transport, whole);
}

#[test]
fn errors_in_both_files_come_together() {
    let errors = Desk::new().config("\nmodle = 'openai/x'").check(&spec_with("tsk = 1", "")).unwrap_err().to_json();
    let places: Vec<_> = errors.as_array().unwrap().iter().map(|it| format!("{}:{}", it["file"], it["line"])).collect();
    assert_eq!(places, ["\"team.toml\":3", "\"config.toml\":2"]);
}

#[test]
fn a_stand_in_for_openai_gets_the_chat_format() {
    assert_eq!(provider_of(&Desk::new(), "openai/x", "").api, Api::OpenaiResponses);
    let desk = Desk::new().variables(&[("OPENAI_BASE_URL", "http://gateway.example/v1")]);
    assert_eq!(provider_of(&desk, "openai/x", "").api, Api::OpenaiChat);
    assert_eq!(
        provider_of(&desk, "openai/x", "[providers.openai]\napi = 'openai-responses'").api,
        Api::OpenaiResponses
    );
    let desk = Desk::new().variables(&[("OPENAI_BASE_URL", "gateway")]);
    desk.refuses(&spec_with("model = 'openai/x'", ""), "OPENAI_BASE_URL is not an http");
}

#[test]
fn ollama_host_is_read_as_ollama_reads_it() {
    for (host, url) in [
        ("gpu.example", "http://gpu.example:11434/"),
        ("gpu.example:80", "http://gpu.example/"),
        (":8080", "http://127.0.0.1:8080/"),
        ("0.0.0.0", "http://127.0.0.1:11434/"),
        ("[::]:1234", "http://[::1]:1234/"),
        ("::1", "http://[::1]:11434/"),
        (" \"https://gpu.example/llm\" ", "https://gpu.example/llm"),
    ] {
        let desk = Desk::new().variables(&[("OLLAMA_HOST", host)]);
        assert_eq!(provider_of(&desk, "ollama/x", "").base_url.as_str(), url);
    }
}
