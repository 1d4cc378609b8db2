//! What a command gets of the machine: the system, the toolchains, and a home folder of its own that links to them.

use std::{
    collections::BTreeMap,
    fs, io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
};

use super::{CAN_REPLACE, Place, Plan, find_program, system};
use crate::{
    classification::{holds_secret, is_usual_secret},
    environment::Environment,
    files::Tree,
    spec::SandboxSpec,
};

const SYSTEM: &[&str] = &[
    "/Applications/Xcode.app",
    "/Library/Developer",
    "/Library/Frameworks",
    "/Library/Java",
    "/System",
    "/bin",
    "/etc",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/opt",
    "/private/var/select",
    "/sbin",
    "/sys/devices/system/cpu",
    "/usr",
];
/// In the home folder. None of them is where its tool keeps a login.
const TOOLCHAINS: &[&str] = &[
    ".asdf",
    ".bun/bin",
    ".cargo/bin",
    ".deno/bin",
    ".ghcup",
    ".local/bin",
    ".local/lib",
    ".local/pipx",
    ".local/share/fnm",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/pypoetry/venv",
    UV_PYTHONS,
    ".local/share/uv/tools",
    ".local/share/virtualenvs",
    ".nvm",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".sdkman/candidates",
    ".tool-versions",
    ".volta",
    "go/bin",
];
/// Downloaded packages. With a network they are left out, since a tool could add nothing to them.
const PACKAGES: &[&str] = &[
    ".cache/node/corepack",
    ".cargo/git/db",
    ".cargo/registry/cache",
    ".cargo/registry/index",
    ".local/share/pnpm",
    ".m2/repository",
    "go/pkg/mod",
];
/// Package managers' settings, such as a mirror. Each is shown only if it holds no login.
const SETTINGS: &[&str] = &[
    ".cargo/config.toml",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".m2/settings.xml",
    ".npmrc",
    ".pip/pip.conf",
];
const UV_PYTHONS: &str = ".local/share/uv/python";
const PNPM_STORE: &str = ".local/share/pnpm/store";
/// Programs that are often on `PATH` as a link into their toolchain.
const LINKED_PROGRAMS: &[&str] = &["go", "java", "mvn", "node", "pnpm", "poetry", "python3", "uv", "yarn"];
/// One of these marks a folder as a whole toolchain: Python's, conda's, Node's, Go's, Maven's or Java's.
const TOOLCHAIN_SIGNS: &[&str] =
    &["pyvenv.cfg", "conda-meta", "lib/node_modules", "pkg/tool", "bin/m2.conf", "lib/jvm.cfg"];
/// Variables that move a folder out of the home. Tools write there, so a command gets links in their usual place.
const MOVED_FOLDERS: [(&str, &str); 2] = [("CARGO_HOME", ".cargo"), ("GOPATH", "go")];
/// Variables that name a toolchain.
const TOOLCHAIN_VARIABLES: &[&str] =
    &["CONDA_PREFIX", "GOROOT", "JAVA_HOME", "NVM_DIR", "PYENV_ROOT", "RUSTUP_HOME", "VIRTUAL_ENV", "VOLTA_HOME"];
/// So that package managers use what is there, and don't spend minutes on retries.
const OFFLINE: [(&str, &str); 5] = [
    ("CARGO_NET_OFFLINE", "true"),
    ("GOPROXY", "off"),
    ("PIP_RETRIES", "0"),
    ("UV_OFFLINE", "1"),
    ("npm_config_offline", "true"),
];
/// In a scratch folder, a home folder that no member has touched. The next plan there takes it over.
pub const UNUSED_HOME: &str = "unused-home";
const HOME: &str = "/run/sandbox/home";
/// A comment in most formats, so that a program that loads `.env` goes on.
const MASK: &str = "# The sandbox hides this file.\n";
const GIT_SETTINGS: &str = "[safe]\ndirectory = *\n[user]\nname = sandbox\nemail = sandbox@localhost\n";
/// How far below `/etc` and the spec's paths secrets are looked for.
const SEARCH_DEPTH: usize = 3;

impl Plan {
    /// A plan with all but the workspace in it. `scratch` is made if need be, and keeps the home folder and `/tmp`
    /// from one command to the next. No toolchain is trusted where any command can write: in `exposed`. Blocks.
    pub fn for_machine(
        settings: &SandboxSpec,
        environment: &Environment,
        workspace: &Path,
        exposed: &[PathBuf],
        scratch: &Path,
    ) -> io::Result<Self> {
        let missing = || io::Error::other(format!("{} is not installed", system::PROGRAM));
        let enforcer = find_program(system::PROGRAM, environment, exposed).ok_or_else(missing)?;
        fs::create_dir_all(scratch.join("tmp"))?;
        let scratch = scratch.canonicalize()?;
        let mut plan = Self {
            places: BTreeMap::new(),
            variables: BTreeMap::new(),
            network: settings.network,
            folder: workspace.into(),
            sources: BTreeMap::new(),
            mask: scratch.join("mask"),
            enforcer,
        };
        fs::write(&plan.mask, MASK)?;

        let home = environment.get("HOME").map(Path::new);
        let mut links = home_toolchains(environment, settings.network);
        let is_too_wide = |path: &Path| home.is_some_and(|home| home.starts_with(path)) || path == Path::new("/tmp");
        let is_planted = |path: &Path| {
            exposed.iter().any(|place| path.starts_with(place)) && !path.canonicalize().is_ok_and(|real| real == path)
        };
        let toolchains = links.values().cloned().chain(named_toolchains(environment, settings.network, exposed));
        for path in toolchains.filter(|path| !is_too_wide(path) && !is_planted(path)) {
            plan.grant(&path, false);
        }
        for path in SYSTEM {
            plan.grant(path.as_ref(), false);
        }
        // Root owns the system's own secrets, so their modes don't keep them from its commands.
        let is_private = |path: &Path, found: &fs::Metadata| {
            found.mode() & 0o004 == 0
                && found.len() > 0
                && rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
        };
        plan.hide_below(&fs::canonicalize("/etc")?, SEARCH_DEPTH, &is_private);

        let given = settings.read_paths.iter().map(|path| (path, false));
        for (path, writable) in given.chain(settings.write_paths.iter().map(|path| (path, true))) {
            if writable && !path.exists() {
                fs::create_dir_all(path)?;
            }
            let Some(real) = plan.grant(path, writable) else { continue };
            if !is_usual_secret(&real, true) {
                plan.hide_below(&real, SEARCH_DEPTH, &|path, found| is_usual_secret(path, found.is_dir()));
            }
            links.extend(home.and_then(|home| Some((path.strip_prefix(home).ok()?.into(), path.clone()))));
        }
        make_home(&scratch, &links)?;
        plan.settle(&scratch, settings, environment)?;
        Ok(plan)
    }

    /// Shows a path that exists, under the name given too. The workspace has rules of its own.
    fn grant(&mut self, path: &Path, writable: bool) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|_| path.is_absolute())?;
        if real != path && !path.starts_with(&self.folder) && !path.iter().any(|name| name == "..") {
            self.places.insert(path.into(), Place::Link { to: real.clone() });
        }
        if real.starts_with(&self.folder) {
            return None;
        }
        if writable {
            self.places.retain(|inner, _| !inner.starts_with(&real));
        }
        self.show(real.clone(), writable);
        Some(real)
    }

    fn hide_below(&mut self, folder: &Path, depth: usize, is_secret: &dyn Fn(&Path, &fs::Metadata) -> bool) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            let Some(found) = entry.metadata().ok().filter(|found| !found.is_symlink() && path != self.folder) else {
                continue;
            };
            if is_secret(&path, &found) {
                self.hide(path, found.is_dir());
            } else if found.is_dir() && depth > 1 {
                self.hide_below(&path, depth - 1, is_secret);
            }
        }
    }

    /// Gives the command its own folders and its variables.
    fn settle(&mut self, scratch: &Path, settings: &SandboxSpec, environment: &Environment) -> io::Result<()> {
        let passed = environment.only(settings.env.iter().map(String::as_str));
        let ordinary = if self.network { environment.storable() } else { environment.ordinary() };
        let ordinary = ordinary.iter().filter(|(name, _)| MOVED_FOLDERS.iter().all(|(moved, _)| moved != name));
        let offline = OFFLINE.into_iter().filter(|_| !self.network);
        // `NO_COLOR` and `TERM` stay unset: either would fail a project's tests of its own coloured output.
        let all = ordinary.chain(offline).chain(passed.iter());
        self.variables = all.map(|(name, value)| (name.into(), value.into())).collect();
        for (variable, path, name) in [("HOME", HOME, "home"), ("TMPDIR", "/tmp", "tmp")] {
            let by = scratch.join(name);
            self.variables.insert(variable.into(), if CAN_REPLACE { path.into() } else { by.display().to_string() });
            self.places.entry(path.into()).or_insert(Place::Replaced { by, writable: true });
        }
        self.direct_package_managers(scratch, environment)
    }

    /// Some would write outside the sandbox's home folder, and some would leave its path in the user's project.
    fn direct_package_managers(&mut self, scratch: &Path, environment: &Environment) -> io::Result<()> {
        let own_home = self.variables.get("HOME").cloned().unwrap_or_default();
        let users = |usual| Some(Path::new(environment.get("HOME")?).join(usual)).filter(|path| path.is_dir());
        // Java takes its home folder from the account, and not from the variable.
        let options = self.variables.entry("MAVEN_OPTS".into()).or_default();
        *options = format!("-Duser.home={own_home} {options}").trim_end().into();
        // A virtual environment links to its Python by the path that it was found at.
        let mut defaults = Vec::from_iter(users(UV_PYTHONS).map(|path| ("UV_PYTHON_INSTALL_DIR", path)));
        if ["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(|name| self.folder.join(name).exists()) {
            // pnpm changes `node_modules` only from the store that is recorded there, so a private one takes that path.
            // Left to itself it would make a store in the workspace, to be on the same mount.
            let is_free = |store: &PathBuf| {
                let is_taken = self.places.contains_key(store) || store.starts_with(&self.folder);
                CAN_REPLACE && !is_taken && store.canonicalize().is_ok_and(|real| real == *store)
            };
            let recorded = users(PNPM_STORE).filter(is_free);
            if let Some(store) = &recorded {
                let by = scratch.join("pnpm-store");
                fs::create_dir_all(&by)?;
                self.places.insert(store.clone(), Place::Replaced { by, writable: true });
            }
            let store = recorded.unwrap_or_else(|| Path::new(&own_home).join(".pnpm-store"));
            defaults.extend(["npm_config_store_dir", "pnpm_config_store_dir"].map(|name| (name, store.clone())));
        }
        for (name, path) in defaults {
            self.variables.entry(name.into()).or_insert_with(|| path.display().to_string());
        }
        Ok(())
    }
}

/// The toolchains that exist, by their usual path in a home folder.
fn home_toolchains(environment: &Environment, network: bool) -> BTreeMap<PathBuf, PathBuf> {
    let locate = |usual: &Path| {
        let moved =
            |(variable, folder)| Some(Path::new(environment.get(variable)?).join(usual.strip_prefix(folder).ok()?));
        MOVED_FOLDERS.into_iter().find_map(moved).or_else(|| Some(Path::new(environment.get("HOME")?).join(usual)))
    };
    let usual = TOOLCHAINS.iter().chain(PACKAGES.iter().filter(|_| !network)).chain(SETTINGS);
    let is_shown = |usual: &str, path: &Path| match SETTINGS.contains(&usual) {
        true => path.is_file() && fs::read(path).is_ok_and(|content| !holds_secret(&content)),
        false => path.exists(),
    };
    usual
        .filter_map(|usual| Some((usual.into(), locate(usual.as_ref()).filter(|path| is_shown(usual, path))?)))
        .collect()
}

/// What `PATH` and other variables point to.
fn named_toolchains(environment: &Environment, network: bool, exposed: &[PathBuf]) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        TOOLCHAIN_VARIABLES.iter().filter_map(|name| environment.get(name)).map(Into::into).collect();
    let is_whole = |path: &&Path| {
        let is_toolchain = TOOLCHAINS.iter().chain(PACKAGES).any(|usual| path.ends_with(usual))
            || TOOLCHAIN_SIGNS.iter().any(|sign| path.join(sign).exists());
        is_toolchain && !path.ends_with(".local") && path.parent().is_some()
    };
    for folder in std::env::split_paths(environment.get("PATH").unwrap_or_default()) {
        paths.push(folder.ancestors().take(2).find(is_whole).unwrap_or(&folder).into());
    }
    for link in LINKED_PROGRAMS.iter().filter_map(|name| find_program(name, environment, exposed)) {
        let Ok(target) = fs::read_link(&link) else { continue };
        let folder = link.with_file_name(target).parent().and_then(|folder| folder.canonicalize().ok());
        paths.extend(folder.and_then(|folder| folder.ancestors().take(2).find(is_whole).map(PathBuf::from)));
    }
    if network {
        paths.push("/etc/resolv.conf".into());
        paths.extend(environment.certificates().iter().map(|(_, path)| path.into()));
    }
    paths
}

/// Made whole and only once: after that it holds whatever commands have put there, links included.
fn make_home(scratch: &Path, links: &BTreeMap<PathBuf, PathBuf>) -> io::Result<()> {
    if scratch.join("home").exists() {
        return Ok(());
    }
    let draft = scratch.join(UNUSED_HOME);
    let mut tree = Tree::create(&draft)?;
    let is_plain = |name: &Path| name.file_name().is_some() && name.iter().all(|part| part != "..");
    let is_outermost =
        |name: &Path| name.ancestors().skip(1).all(|above| !is_plain(above) || !links.contains_key(above));
    for (name, target) in links.iter().filter(|(name, _)| is_plain(name) && is_outermost(name)) {
        // What `setup` has put there stays.
        let is_free =
            |step: &Path| tree.entry(step).is_ok_and(|it| it.is_none_or(|it| step != name && !it.is_file_or_link()));
        if name.ancestors().all(is_free) {
            fs::create_dir_all(draft.join(name.parent().unwrap_or(name)))?;
            symlink(target, draft.join(name))?;
        }
    }
    if tree.entry(".gitconfig".as_ref())?.is_none() {
        fs::write(draft.join(".gitconfig"), GIT_SETTINGS)?;
    }
    fs::rename(draft, scratch.join("home"))
}
