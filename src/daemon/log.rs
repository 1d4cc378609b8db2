//! The daemon's own log. It holds ids and causes, never keys or anything that a user or a model wrote.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
    sync::Mutex,
};

use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::home::Home;

/// The log and the one before it each stay near this size.
const MAX_BYTES: u64 = 1 << 20;

pub fn start(home: &Home, detached: bool) {
    let log = Log { path: home.log(), echo: !detached };
    // Libraries log requests and replies, so only this crate is heard.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_ansi(false).log_internal_errors(false);
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(own).with(lines.with_writer(Mutex::new(log))),
    )
    .ok();
    // A panic's message may quote a conversation.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panic")));
}

/// Opened for each line, of which there are few, so that it holds no descriptor and survives being deleted.
struct Log {
    path: PathBuf,
    echo: bool,
}

impl Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if self.echo {
            io::stderr().write_all(line).ok();
        }
        let mut file = File::options().append(true).create(true).mode(0o600).open(&self.path)?;
        file.write_all(line)?;
        if file.metadata()?.len() > MAX_BYTES {
            fs::rename(&self.path, self.path.with_added_extension("1"))?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_is_bounded_and_keeps_the_latest_lines() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Log { path: folder.path().join("daemon.log"), echo: false };
        for number in 0..45 {
            log.write_all(format!("{}{number:>9}\n", " ".repeat(99_990)).as_bytes()).unwrap();
        }
        let sizes = fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
        assert_eq!(sizes.sum::<u64>(), 1_200_000);
        assert!(fs::read_to_string(&log.path).unwrap().ends_with(" 44\n"));
    }
}
