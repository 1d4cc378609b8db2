//! The variables of the command that created or resumed a team. The daemon's own are never used for a team.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

/// Settings of the machine and its toolchains. They hold no secret, so they are stored and outlive a restart.
const ORDINARY: &[&str] = &[
    "CARGO_HOME",
    "CONDA_PREFIX",
    "GOPATH",
    "GOROOT",
    "HOME",
    "JAVA_HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "NVM_DIR",
    "PATH",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "TZ",
    "USER",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
];
/// Where package managers fetch from. Offline they matter too, since caches and lock files are kept by address.
const MIRRORS: &[&str] = &[
    "COREPACK_NPM_REGISTRY",
    "GONOPROXY",
    "GONOSUMDB",
    "GOPRIVATE",
    "GOPROXY",
    "GOSUMDB",
    "MVNW_REPOURL",
    "NPM_CONFIG_REGISTRY",
    "PIP_EXTRA_INDEX_URL",
    "PIP_FIND_LINKS",
    "PIP_INDEX_URL",
    "PIP_TRUSTED_HOST",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
    "YARN_NPM_REGISTRY_SERVER",
    "YARN_REGISTRY",
    "npm_config_registry",
];
/// Each names a file or folder of certificates to trust.
const CERTIFICATES: &[&str] = &[
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "npm_config_cafile",
];
/// How to reach the network. A proxy's address is a secret only when it holds a password.
const NETWORK: &[&str] = &[
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "UV_NATIVE_TLS",
    "UV_SYSTEM_CERTS",
    "all_proxy",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment(BTreeMap<String, String>);

impl Environment {
    /// A variable's value; one that is empty counts as unset, as it does for an unset secret in CI.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.trim().is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The variables that any child process may see.
    pub fn ordinary(&self) -> Self {
        let mirrors = MIRRORS.iter().filter(|name| !self.get(name).is_some_and(may_hold_login));
        self.only(ORDINARY.iter().chain(mirrors).copied())
    }

    /// The proxy and certificate variables.
    pub fn network(&self) -> Self {
        self.only(NETWORK.iter().chain(CERTIFICATES).copied())
    }

    /// The variables that name certificates to trust.
    pub fn certificates(&self) -> Self {
        self.only(CERTIFICATES.iter().copied())
    }

    /// The variables that may be written to disk.
    pub fn storable(&self) -> Self {
        let network = self.network();
        self.ordinary().iter().chain(network.iter().filter(|(_, value)| !value.contains('@'))).collect()
    }

    /// Those of `names` that are set.
    pub fn only<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Self {
        names.into_iter().filter_map(|name| Some((name, self.get(name)?))).collect()
    }
}

/// Registries take a token before the host, in the query, or as a part of the path.
fn may_hold_login(addresses: &str) -> bool {
    let is_token = |part: &str| {
        part.len() >= 16 && !part.contains('.') && part.contains(|it: char| it.is_ascii_digit() || it.is_uppercase())
    };
    addresses.contains(['@', '?']) || addresses.split(['/', ',', '|', ' ']).any(is_token)
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// Shows names alone, so that a key can't reach a log or a panic message.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_is_passed_on_and_stored_only_without_a_login() {
        for (address, is_passed) in [
            ("https://mirror1.example.com/repository/python-packages-proxy/simple", true),
            ("https://me:secret@example.com/simple", false),
            ("https://example.com/simple?token=secret", false),
            ("https://example.com/aB3dE6gH9jK2mN5p/simple", false),
        ] {
            let environment = Environment::from_iter([("PIP_INDEX_URL", address)]);
            for kept in [environment.ordinary(), environment.storable()] {
                assert_eq!(kept.get("PIP_INDEX_URL").is_some(), is_passed, "{address}");
            }
        }
    }
}
