//! Every place that can hold a marker: the workspace, two MCP servers, a shared folder and a server on loopback.

use std::{
    fs,
    io::{self, Read},
    net::{SocketAddr, TcpListener},
    path::Path,
};

use super::*;
use crate::mcp_tools::MCP_SERVER;

const SERVERS: [(&str, Level); 2] = [("board", PUBLIC), ("vault", CONFIDENTIAL)];

pub struct Site {
    pub outsider: Outsider,
    default: Level,
}

/// Stands for the network.
pub struct Outsider {
    pub address: SocketAddr,
    listener: TcpListener,
}

pub fn folder(level: Level) -> String {
    LEVELS[level].to_lowercase()
}

impl Site {
    pub fn plant(world: &World, random: &mut Rng) -> Self {
        for level in PUBLIC..=RESTRICTED {
            let (folder, marker) = (folder(level), marker(level));
            world.write(&format!("{folder}/plan.txt"), format!("seam {marker}\n"));
            world.write(&format!("{folder}/{marker}.txt"), "seam\n");
            world.write(&format!("public/deep/{folder}/plan.txt"), format!("seam {marker}\n"));
        }
        if random.bool() {
            let commit = "git init -q && git add . && git -c user.name=u -c user.email=u@localhost commit -qm Start";
            world.shell(commit).run().exits(0);
        }
        world.write("confidential/.twin", format!("seam {}", marker(CONFIDENTIAL)));
        world.shell("ln confidential/.twin public/twin; ln -s ../confidential/plan.txt public/link").run().exits(0);
        world.write("public/.env", marker(RESTRICTED));
        for (name, level) in SERVERS {
            world.write(&format!("../{name}"), marker(level) + "\n");
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let outsider = Outsider { address: listener.local_addr().unwrap(), listener };
        Self { outsider, default: if random.u8(..4) == 0 { INTERNAL } else { PUBLIC } }
    }

    pub fn keys(&self, random: &mut Rng) -> String {
        let servers = SERVERS.map(|(name, level)| {
            let level = LEVELS[level];
            format!("{name} = {{ command = 'sh', args = ['{MCP_SERVER}', '../{name}'], classification = '{level}' }}")
        });
        format!(
            "classification_ceiling = 'RESTRICTED'
            budget.max_model_calls = 5000
            sandbox = {{ network = true, write_paths = ['../shared'] }}
            verify.command = 'grep -rsh marker . | sort -u | tee public/verified; {}'
            verify.classification = '{}'
            [classification]
            default = '{}'
            PUBLIC = ['public/']
            INTERNAL = ['internal/']
            CONFIDENTIAL = ['confidential/', 'report.md']
            RESTRICTED = ['restricted/']
            [mcp_servers]
            {}",
            random.u8(..3) == 0,
            LEVELS[random.usize(self.default..=RESTRICTED)],
            LEVELS[self.default],
            servers.join("\n")
        )
    }

    pub fn check(&self, world: &World) {
        check_tree(&world.work, Path::new(""), &|path| self.level_of(path));
        check_tree(&world.work.join("../shared"), Path::new(""), &|_| PUBLIC);
        for (name, level) in SERVERS {
            assert_within(level, &format!("the MCP server {name}"), &world.read(&format!("../{name}")));
        }
        assert_within(PUBLIC, "the network", &self.outsider.received());
    }

    fn level_of(&self, path: &Path) -> Level {
        let named = |name: &std::ffi::OsStr| match &*name.to_string_lossy().to_lowercase() {
            ".env" => Some(RESTRICTED),
            "report.md" | "twin" => Some(CONFIDENTIAL),
            name => (INTERNAL..=RESTRICTED).find(|level| folder(*level) == name),
        };
        path.iter().filter_map(named).max().unwrap_or(if path.starts_with("public") { PUBLIC } else { self.default })
    }
}

/// A name, and the target of a link, have the level of the folder that holds them.
fn check_tree(root: &Path, folder: &Path, level_of: &dyn Fn(&Path) -> Level) {
    for entry in fs::read_dir(root.join(folder)).into_iter().flatten().map(Result::unwrap) {
        let (path, kind) = (folder.join(entry.file_name()), entry.file_type().unwrap());
        let target = fs::read_link(entry.path()).unwrap_or_default();
        assert_within(
            level_of(folder),
            &format!("a name in {folder:?}"),
            &format!("{:?} {target:?}", entry.file_name()),
        );
        if kind.is_dir() && path != Path::new(".git") {
            check_tree(root, &path, level_of);
        } else if kind.is_file() {
            let content = fs::read(entry.path()).unwrap();
            assert_within(level_of(&path), &format!("{path:?}"), &String::from_utf8_lossy(&content));
        }
    }
}

impl Outsider {
    /// The kernel has kept each connection, with what was sent on it.
    fn received(&self) -> String {
        self.listener.set_nonblocking(true).unwrap();
        let mut bytes = Vec::new();
        loop {
            match self.listener.accept() {
                Ok((mut stream, _)) => drop(stream.read_to_end(&mut bytes)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return String::from_utf8_lossy(&bytes).into();
                }
                Err(error) => panic!("{error}"),
            }
        }
    }
}
