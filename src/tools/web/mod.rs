//! `web_fetch`: one page of the public web, as text.

mod address;
mod text;

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use reqwest::{Response, header};
use url::{Host, Url};

use super::{
    files::PAGE_BYTES,
    problem::{Problem, Result},
    tool::{Invocation, Schema, Tool, integer, string},
};
use crate::{
    classification::Level,
    environment::Environment,
    jobs::Jobs,
    network::{self, root_cause},
    spec::ToolGroup,
};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
const MAX_BODY_BYTES: usize = 4 << 20;

pub const WEB_FETCH: Tool = Tool {
    name: "web_fetch",
    group: ToolGroup::Web,
    has_side_effects: false,
    schema: |_, _| {
        Some(Schema {
            description: "Get a web page as text.".into(),
            required: vec![string("url")],
            optional: vec![integer("offset")],
        })
    },
    run: |call| Box::pin(web_fetch(call)),
};

async fn web_fetch(Invocation { toolbox, arguments, caller, .. }: Invocation<'_>) -> Result<String> {
    caller.subject.may_write(Level::Public).map_err(|refusal| {
        Problem::Refused(format!("you can't use the web: {refusal}. Go on without it, or say what is missing."))
    })?;
    let fetcher =
        Fetcher { environment: &toolbox.setup.environment, jobs: &toolbox.jobs, is_allowed: address::is_public };
    let offset = arguments.number("offset")?.unwrap_or_default() as usize;
    fetcher.fetch(arguments.text("url")?.trim(), offset).await
}

struct Fetcher<'a> {
    environment: &'a Environment,
    jobs: &'a Jobs,
    is_allowed: fn(IpAddr) -> bool,
}

impl Fetcher<'_> {
    async fn fetch(&self, typed: &str, offset: usize) -> Result<String> {
        let url = if typed.contains("://") { Url::parse(typed) } else { Url::parse(&format!("https://{typed}")) };
        let url = url.map_err(|error| Problem::Failed(format!("`url` is not a web address: {error}.")))?;
        let late = |_| Problem::Failed(format!("The page took more than {} s. Try another.", TIME_LIMIT.as_secs()));
        tokio::time::timeout(TIME_LIMIT, self.page(url, offset)).await.map_err(late)?
    }

    async fn page(&self, url: Url, offset: usize) -> Result<String> {
        let mut response = self.follow(url).await?;
        let content_type = response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let (status, content_type) = (response.status(), content_type.unwrap_or("of no stated type").to_lowercase());
        let mut body = Vec::new();
        while body.len() <= MAX_BODY_BYTES
            && let Some(chunk) = response.chunk().await.map_err(unreachable)?
        {
            body.extend_from_slice(&chunk);
        }
        let is_cut = body.len() > MAX_BODY_BYTES;
        body.truncate(MAX_BODY_BYTES);
        let text = self.jobs.blocking(move |stop| text::readable(&body, &content_type, stop)).await;
        if !status.is_success() {
            let text = text.unwrap_or_default();
            let start = text[..text.floor_char_boundary(500)].trim();
            return Err(Problem::Failed(format!("The server answered {status}. {start}")));
        }
        let text = text.map_err(|error| Problem::Failed(format!("The page can't be read: {error}.")))?;
        let start = text.floor_char_boundary(offset);
        let end = text.floor_char_boundary(start + PAGE_BYTES);
        let part = text[start..end].trim();
        Ok(match () {
            () if end < text.len() => format!("{part}\n[For more, fetch again with offset {end}.]"),
            () if is_cut => format!("{part}\n[Only the first {} MiB were fetched.]", MAX_BODY_BYTES >> 20),
            () if part.is_empty() => "[No text here. The page may need JavaScript.]".into(),
            () => part.into(),
        })
    }

    async fn follow(&self, mut url: Url) -> Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            // The client connects to the addresses that were checked, whatever a second look-up would give.
            let (name, addresses) = (url.domain().unwrap_or_default().to_owned(), self.addresses(&url).await?);
            let client = network::client(&url, self.environment, move |it| it.resolve_to_addrs(&name, &addresses));
            let response = client.await.map_err(Problem::Failed)?.get(url.clone()).send().await.map_err(unreachable)?;
            let next = response.headers().get(header::LOCATION).filter(|_| response.status().is_redirection());
            match next.and_then(|next| url.join(&String::from_utf8_lossy(next.as_bytes())).ok()) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Problem::Failed(format!("The page redirects more than {MAX_REDIRECTS} times.")))
    }

    async fn addresses(&self, url: &Url) -> Result<Vec<SocketAddr>> {
        let host = url.host().filter(|_| matches!(url.scheme(), "http" | "https"));
        let host = host.ok_or_else(|| Problem::Failed("Only http and https addresses can be fetched.".into()))?;
        let private = || Problem::Refused(format!("{host} is not on the public internet. Fetch a public page."));
        let addresses = match host {
            Host::Ipv4(address) => vec![(address, 0).into()],
            Host::Ipv6(address) => vec![(address, 0).into()],
            Host::Domain(name) if address::is_local_name(name) => return Err(private()),
            Host::Domain(name) => match tokio::net::lookup_host((name, 0)).await {
                Ok(found) => found.collect(),
                // On some networks only the proxy can look names up. With no address, nothing else can be reached.
                Err(_) if network::has_proxy(url, self.environment) => Vec::new(),
                Err(_) => return Err(Problem::Failed(format!("No host named {name} was found."))),
            },
        };
        if addresses.iter().all(|it: &SocketAddr| (self.is_allowed)(it.ip())) { Ok(addresses) } else { Err(private()) }
    }
}

fn unreachable(error: reqwest::Error) -> Problem {
    Problem::Failed(format!("The page could not be fetched: {}.", root_cause(&error.without_url())))
}

#[cfg(test)]
mod tests {
    use axum::{
        Router,
        body::Body,
        response::{Html, Redirect},
        routing::get,
    };
    use tokio::net::TcpListener;

    use super::*;

    /// Fetches from a server of this test's own, with a guard that takes 127.0.0.1 alone for public.
    async fn fetch(path: &str, offset: usize) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = listener.local_addr().unwrap();
        let by_name = format!("http://localhost:{}/page", server.port());
        let mapped = format!("http://[::ffff:127.0.0.1]:{}/page", server.port());
        let endless = || Body::from_stream(futures::stream::repeat_with(|| Ok::<_, String>("é".repeat(50_000))));
        let routes = Router::new()
            .route("/page", get(Html("<script>x()</script><h1>Otters</h1><p>Eat &amp; swim")))
            .route("/latin", get(([("content-type", "text/plain; charset=ISO-8859-1")], &b"caf\xe9"[..])))
            .route("/image", get(([("content-type", "image/png")], &b"\x89PNG\0"[..])))
            .route("/deep", get(Html("<div>".repeat(600))))
            .route("/nested", get(Html("<ul><li><b>".repeat(160) + "bottom")))
            .route("/endless", get(move || async move { endless() }))
            .route("/moved", get(Redirect::to("/page")))
            .route("/loop", get(Redirect::to("/loop")))
            .route("/by-name", get(Redirect::to(&by_name)))
            .route("/mapped", get(Redirect::to(&mapped)));
        tokio::spawn(axum::serve(listener, routes).into_future());
        let is_allowed = |address| address == IpAddr::from([127, 0, 0, 1]);
        let fetcher = Fetcher { environment: &Environment::default(), jobs: &Jobs::default(), is_allowed };
        fetcher.fetch(&format!("http://{server}{path}"), offset).await
    }

    #[tokio::test]
    async fn pages_become_text() {
        assert_eq!(fetch("/moved", 0).await.unwrap(), "# Otters\n\nEat & swim");
        assert_eq!(fetch("/latin", 0).await.unwrap(), "café");
        assert!(fetch("/nested", 0).await.unwrap().contains("bottom"));
    }

    #[tokio::test]
    async fn an_endless_page_is_cut_and_read_in_parts() {
        assert!(fetch("/endless", 1).await.unwrap().ends_with("é\n[For more, fetch again with offset 32768.]"));
        assert_eq!(fetch("/endless", MAX_BODY_BYTES - 2).await.unwrap(), "é\n[Only the first 4 MiB were fetched.]");
    }

    #[tokio::test]
    async fn a_redirect_is_judged_like_the_first_address() {
        for path in ["/by-name", "/mapped"] {
            assert!(matches!(fetch(path, 0).await, Err(Problem::Refused(_))), "{path}");
        }
    }

    #[tokio::test]
    async fn failures_name_their_cause() {
        for (path, cause) in [("/loop", "5 times"), ("/image", "image/png"), ("/gone", "404"), ("/deep", "nested")] {
            let error = fetch(path, 0).await.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
