//! How a server on stdio is started. If its command names a path that members can write, it could run their code, so it
//! runs in the sandbox. Any other server starts outside the workspace, so that it can't pick up their files.

use std::{
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use crate::{
    classification::Level,
    environment::Environment,
    sandbox,
    spec::{McpServerSpec, McpTransport, SandboxMode, SandboxSpec},
    tools::{Setup, Toolbox, command::plan_with},
};

const SCRIPT_ENDINGS: [&str; 9] = ["cjs", "jar", "js", "mjs", "pl", "py", "rb", "sh", "ts"];

impl Setup {
    /// Whether the server works among the members' files.
    pub(in crate::tools) fn shares_files_with(&self, server: &McpServerSpec) -> bool {
        filled(&server.transport, &self.environment).names_any(&self.writable_places(), &self.spec.workspace)
    }

    pub(in crate::tools) fn confines(&self, server: &McpServerSpec) -> bool {
        self.spec.sandbox.mode == SandboxMode::Os && self.shares_files_with(server)
    }
}

impl Toolbox {
    pub(super) async fn server_command(&self, name: &str, server: &McpServerSpec) -> io::Result<Command> {
        let Setup { spec, environment, .. } = &*self.setup;
        let transport = filled(&server.transport, environment);
        let McpTransport::Stdio { command, args, env, cwd } = transport.clone() else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let exposed = self.setup.writable_places();
        let program = match command.contains('/') {
            true => PathBuf::from(&command),
            false => sandbox::find_program(&command, environment, &exposed).ok_or_else(|| {
                io::Error::other(format!(
                    "{command} is not on PATH, outside the workspace. Install it, or give its full path"
                ))
            })?,
        };
        let origin = self.setup.changes.origin();
        let in_workspace =
            |path: PathBuf| path.strip_prefix(&origin).map_or_else(|_| path.clone(), |rest| spec.workspace.join(rest));
        if !self.setup.confines(server) {
            let home = environment.get("HOME").map(PathBuf::from).filter(|home| home.is_dir());
            let outside =
                home.filter(|home| !exposed.iter().any(|place| home.starts_with(place))).unwrap_or("/".into());
            let usual = if self.setup.shares_files_with(server) { spec.workspace.clone() } else { outside };
            let mut command = Command::new(in_workspace(program));
            command.args(args).current_dir(cwd.map_or(usual, in_workspace)).env_clear();
            command.envs(sandbox::outside_variables(environment, &exposed).iter()).envs(env);
            return Ok(command);
        }

        let search_paths = env.iter().filter(|(name, _)| name.ends_with("PATH")).map(|(_, value)| value.as_str());
        let searched =
            search_paths.chain(environment.get("PATH")).flat_map(std::env::split_paths).filter(|it| it.is_absolute());
        let searched: Vec<_> =
            searched.flat_map(|folder| folder.canonicalize()).filter(|folder| folder.is_dir()).collect();
        let named = transport.named_paths(&spec.workspace).into_iter().chain([program.clone()]);
        let is_foreign = |path: &PathBuf| {
            path.exists() && !exposed.iter().any(|place| place.starts_with(path) || path.starts_with(place))
        };
        let (code, data): (Vec<_>, Vec<_>) = named.filter(is_foreign).partition(|path| {
            is_code(path) || searched.iter().any(|folder| folder.starts_with(path) || path.starts_with(folder))
        });
        let (level, given) = (server.level, spec.sandbox.clone());
        let shared = given.write_paths.iter().filter(|_| level == Level::Public).cloned();
        let settings = SandboxSpec {
            read_paths: given.read_paths.iter().cloned().chain(code).collect(),
            write_paths: shared.chain(data).collect(),
            network: level == Level::Public,
            mode: SandboxMode::Os,
            ..given
        };
        let (site, permit) = (self.site().await?, self.permit(None).await?);
        let (setup, commands, scratch) =
            (Arc::clone(&self.setup), Arc::clone(&self.commands), format!("server-{name}"));
        let confine = self.jobs.blocking(move |stop| {
            let mut plan = plan_with(&setup, &settings, &setup.scratch.join(scratch))?;
            site.add_to(&mut plan, level, &permit, false, &|time| commands.ran_at(time), stop)?;
            plan.variables.extend(env);
            if let Some(cwd) = cwd.filter(|_| sandbox::CAN_REPLACE) {
                plan.folder = cwd;
            }
            let program = program.to_string_lossy();
            plan.confine_program(&Vec::from_iter([&*program].into_iter().chain(args.iter().map(String::as_str))))
        });
        confine.await
    }
}

/// Programs and scripts may also run outside the sandbox, so the server must not be able to change them.
fn is_code(path: &Path) -> bool {
    let is_program = path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let is_system = ["/bin", "/etc", "/lib", "/opt", "/usr"].iter().any(|folder| path.starts_with(folder));
    is_program || is_system || path.extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|it| ending == *it))
}

fn filled(transport: &McpTransport, environment: &Environment) -> McpTransport {
    let mut transport = transport.clone();
    if let McpTransport::Stdio { args, env, .. } = &mut transport {
        args.iter_mut().chain(env.values_mut()).for_each(|text| *text = fill(text, environment));
    }
    transport
}

/// Puts each variable's value in place of its `${NAME}`.
pub fn fill(text: &str, environment: &Environment) -> String {
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts
        .filter_map(|part| part.split_once('}'))
        .fold(start, |filled, (name, rest)| filled + environment.get(name).unwrap_or_default() + rest)
}
