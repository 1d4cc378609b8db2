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
/// How to reach the network. A proxy's address is a secret only when it holds a password.
const NETWORK: &[&str] = &[
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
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
        self.only(ORDINARY.iter().copied())
    }

    /// The proxy and certificate variables.
    pub fn network(&self) -> Self {
        self.only(NETWORK.iter().copied())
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
