//! HTTP clients, one for each way of reaching the network, so that teams share connections.

use std::{
    collections::HashMap,
    convert::identity,
    path::Path,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use reqwest::{Certificate, ClientBuilder, NoProxy, Proxy, redirect};
use tokio::sync::OnceCell;
use url::{Host, Url};

use crate::environment::Environment;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_CONNECTION_TIMEOUT: Duration = Duration::from_secs(50);

#[derive(Default)]
pub struct Clients(Mutex<HashMap<Route, Arc<Client>>>);

impl Clients {
    pub fn get(&self, url: &Url, environment: &Environment) -> Arc<Client> {
        let route = Route::to(url, environment);
        let new = |route: &Route| Arc::new(Client { route: route.clone(), built: OnceCell::new() });
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(route).or_insert_with_key(new).clone()
    }
}

/// A client that is not shared, with settings of its own.
pub async fn client(
    url: &Url,
    environment: &Environment,
    adjust: impl FnOnce(ClientBuilder) -> ClientBuilder + Send + 'static,
) -> Result<reqwest::Client, String> {
    let route = Route::to(url, environment);
    tokio::task::spawn_blocking(move || route.build(adjust)).await.map_err(|error| error.to_string())?
}

pub fn has_proxy(url: &Url, environment: &Environment) -> bool {
    Route::to(url, environment).proxy.is_some()
}

/// Built at its first request.
pub struct Client {
    route: Route,
    built: OnceCell<reqwest::Client>,
}

impl Client {
    pub async fn get(&self) -> Result<&reqwest::Client, String> {
        let build = || async {
            let route = self.route.clone();
            if route.roots == Roots::None {
                return route.build(identity);
            }
            // Reading a few hundred certificates takes long enough to hold up other teams.
            tokio::task::spawn_blocking(move || route.build(identity)).await.map_err(|error| error.to_string())?
        };
        self.built.get_or_try_init(build).await
    }

    /// The variable that names the proxy in use.
    pub fn proxy_variable(&self) -> Option<&'static str> {
        self.route.proxy.as_ref().map(|proxy| proxy.variable)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Route {
    proxy: Option<ProxySetting>,
    roots: Roots,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct ProxySetting {
    variable: &'static str,
    /// May hold a password.
    address: String,
    exceptions: String,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Roots {
    /// Nothing on the route speaks TLS.
    None,
    System,
    Given {
        file: Option<String>,
        folder: Option<String>,
    },
}

impl Route {
    fn to(url: &Url, environment: &Environment) -> Self {
        let secure = url.scheme() == "https";
        let first_set =
            |names: &[&'static str]| names.iter().find_map(|name| Some((*name, environment.get(name)?.trim())));
        let own = if secure { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
        let proxy = first_set(&own).or_else(|| first_set(&["all_proxy", "ALL_PROXY"])).filter(|_| !is_loopback(url));
        let exceptions = first_set(&["no_proxy", "NO_PROXY"]).map_or("", |(_, hosts)| hosts);
        let needs_roots = secure || proxy.is_some_and(|(_, address)| address.starts_with("https:"));
        let path = |name| environment.get(name).map(str::to_owned);
        let roots = match (path("SSL_CERT_FILE"), path("SSL_CERT_DIR")) {
            _ if !needs_roots => Roots::None,
            (None, None) => Roots::System,
            (file, folder) => Roots::Given { file, folder },
        };
        let setting = |(variable, address): (_, &str)| ProxySetting {
            variable,
            address: address.to_owned(),
            exceptions: exceptions.to_owned(),
        };
        Self { proxy: proxy.map(setting), roots }
    }

    fn build(self, adjust: impl FnOnce(ClientBuilder) -> ClientBuilder) -> Result<reqwest::Client, String> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            // A redirect would carry the key and the prompt to a place that the spec doesn't name.
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_CONNECTION_TIMEOUT)
            .no_proxy();
        if let Some(ProxySetting { variable, address, exceptions }) = self.proxy {
            let proxy = Proxy::all(&address).ok().filter(|_| !address.starts_with("socks"));
            let proxy = proxy.ok_or_else(|| format!("{variable} must be an address like http://HOST:PORT."))?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&exceptions)));
        }
        builder = match self.roots {
            Roots::None => builder.tls_certs_only([]),
            Roots::System => builder,
            Roots::Given { file, folder } => builder.tls_certs_only(certificates(file.as_deref(), folder.as_deref())?),
        };
        adjust(builder).build().map_err(|error| {
            format!("TLS could not be set up: {}. Install the system's CA certificates.", root_cause(&error))
        })
    }
}

fn certificates(file: Option<&str>, folders: Option<&str>) -> Result<Vec<Certificate>, String> {
    // Opening a named pipe would never return.
    let file = file.map(Path::new).filter(|path| path.is_file());
    let mut found = rustls_native_certs::load_certs_from_paths(file, None).certs;
    for folder in folders.into_iter().flat_map(std::env::split_paths) {
        found.extend(rustls_native_certs::load_certs_from_paths(None, Some(&folder)).certs);
    }
    if found.is_empty() {
        return Err("SSL_CERT_FILE and SSL_CERT_DIR lead to no PEM certificate. Mend or unset them.".into());
    }
    Ok(found.iter().filter_map(|der| Certificate::from_der(der).ok()).collect())
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}

/// The innermost cause: the layers above it say only that a request failed.
pub fn root_cause(mut cause: &dyn std::error::Error) -> String {
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    cause.to_string()
}
