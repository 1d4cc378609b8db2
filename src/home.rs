//! Where one user's state, configuration and socket are.

use std::{
    fs, io,
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};

use crate::environment::Environment;

/// Moves state, configuration and socket to one folder.
pub const VARIABLE: &str = "TRIGGERFISH_TEAM_HOME";
const SOCKET: &str = "daemon.sock";
/// The longest socket path that both Linux and macOS take.
const MAX_SOCKET_PATH: usize = 103;

#[derive(Clone, Debug)]
pub struct Home {
    state: PathBuf,
    config: PathBuf,
}

impl Home {
    pub fn locate(environment: &Environment) -> io::Result<Self> {
        if let Some(folder) = environment.get(VARIABLE) {
            return Ok(Self::at(std::path::absolute(folder)?));
        }
        let folders = directories::ProjectDirs::from("", "", env!("CARGO_PKG_NAME"))
            .ok_or_else(|| io::Error::other(format!("this user has no home folder; set {VARIABLE}")))?;
        let state = folders.state_dir().unwrap_or(folders.data_local_dir());
        Ok(Self { state: state.into(), config: folders.config_dir().into() })
    }

    pub fn at(folder: PathBuf) -> Self {
        Self { state: folder.clone(), config: folder }
    }

    pub fn state(&self) -> &Path {
        &self.state
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn database(&self) -> PathBuf {
        self.state.join("state.db")
    }

    pub fn lock(&self) -> PathBuf {
        self.state.join("daemon.lock")
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("daemon.log")
    }

    pub fn socket(&self) -> PathBuf {
        self.state.join(SOCKET)
    }

    /// Holds one folder a team, for its commands' scratch files and build caches.
    pub fn scratch(&self) -> PathBuf {
        self.state.join("scratch")
    }

    /// Holds one git worktree for each team that asked for one.
    pub fn worktrees(&self) -> PathBuf {
        self.state.join("worktrees")
    }

    /// Makes the state folder, and closes it to other users: that alone keeps them from the socket and the state.
    pub fn make_private(&self) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.state)?;
        let folder = fs::metadata(&self.state)?;
        if folder.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other(format!(
                "it belongs to another user; set {VARIABLE} to a folder of your own"
            )));
        }
        if folder.mode() & 0o077 != 0 {
            fs::set_permissions(&self.state, fs::Permissions::from_mode(folder.mode() & !0o077))?;
        }
        Ok(())
    }

    /// Takes the place of any socket that a killed daemon left. The caller must hold the lock.
    pub fn listen(&self) -> io::Result<UnixListener> {
        match fs::remove_file(self.socket()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => UnixListener::bind(&self.short_socket_path()?.0),
        }
    }

    pub async fn connect(&self) -> io::Result<UnixStream> {
        let (path, _link) = self.short_socket_path()?;
        UnixStream::connect(path).await
    }

    /// A path that is short enough for a socket however long the state folder's is, and what keeps it valid.
    fn short_socket_path(&self) -> io::Result<(PathBuf, Option<TempDir>)> {
        let path = self.socket();
        if path.as_os_str().len() <= MAX_SOCKET_PATH {
            return Ok((path, None));
        }
        // Not $TMPDIR, which may be just as long.
        let private = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir_in("/tmp")?;
        let link = private.path().join("state");
        std::os::unix::fs::symlink(&self.state, &link)?;
        Ok((link.join(SOCKET), Some(private)))
    }
}
