//! A shell on a real terminal of 80 by 24, by way of a tmux server of its own.

use tempfile::TempDir;

use super::{Outcome, World, until};

pub struct Terminal<'a> {
    world: &'a World,
    /// Holds the server's socket, whose path has to be short.
    folder: TempDir,
}

impl<'a> Terminal<'a> {
    pub fn new(world: &'a World) -> Self {
        let terminal = Self { world, folder: TempDir::new_in("/tmp").unwrap() };
        terminal.tmux(&["start-server", ";", "set", "-g", "status", "off", ";", "new", "-dx80", "-y24", "PS1='$ ' sh"]);
        terminal.until_shown("$");
        terminal
    }

    /// Types the text, and then Enter.
    pub fn enter(&self, text: &str) {
        self.tmux(&["send-keys", "-l", text]).exits(0);
        self.press("Enter");
    }

    /// A key, by tmux's name for it.
    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]).exits(0);
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.tmux(&["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]).exits(0);
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"]).exits(0).stdout
    }

    pub fn shows_colour(&self) -> bool {
        let styled = self.tmux(&["capture-pane", "-pe"]).exits(0).stdout;
        (30..=38).chain(90..=97).any(|code| styled.contains(&format!("\x1b[{code}")))
    }

    /// Whether the ordinary screen shows, with its cursor.
    pub fn is_restored(&self) -> bool {
        self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]).exits(0).stdout == "0 1\n"
    }

    /// Gives the first screen that holds the text.
    #[track_caller]
    pub fn until_shown(&self, text: &str) -> String {
        let mut screen = String::new();
        until(&format!("the terminal shows {text:?}"), || {
            screen = self.screen();
            screen.contains(text)
        });
        screen
    }

    fn tmux(&self, args: &[&str]) -> Outcome {
        let socket = self.folder.path().join("tmux");
        self.world.program("tmux", &[&["-u", "-f", "/dev/null", "-S", socket.to_str().unwrap()], args].concat()).run()
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the terminal was left with\n{}", self.tmux(&["capture-pane", "-p"]).stdout);
        }
        self.tmux(&["kill-server"]);
    }
}
