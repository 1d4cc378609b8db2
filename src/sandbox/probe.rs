//! Tries the sandbox on this machine.

use std::{fs, io, time::Duration};

use super::{End, Limits, Plan, run, system};
use crate::{environment::Environment, spec::SandboxSpec};

const TIME_LIMIT: Duration = Duration::from_secs(20);
const TRIAL: &str = r#"exec 2>/dev/null
grep -q secret hidden ../outside && echo "a hidden file could be read"
echo x > guarded && echo "a read-only file could be written"
echo x > new || echo "the workspace could not be written"
exit 0"#;

/// Runs a command that tries to read and write what it must not. An error says why it failed and what to do.
pub async fn probe(environment: &Environment) -> Result<(), String> {
    trial(environment.clone()).await.map_err(|error| {
        format!(
            "commands can't be sandboxed here: {error}\n{}\nIf this machine is itself a sandbox, such as a throwaway \
             container, set `mode = \"none\"` under `[sandbox]` in the spec.",
            system::REMEDY
        )
    })
}

async fn trial(environment: Environment) -> io::Result<()> {
    let prepare = move || {
        let folder = tempfile::tempdir()?;
        let root = folder.path().canonicalize()?;
        let workspace = root.join("work");
        fs::create_dir(&workspace)?;
        for name in ["hidden", "guarded", "../outside"] {
            fs::write(workspace.join(name), "secret")?;
        }
        let mut plan =
            Plan::for_machine(&SandboxSpec::default(), &environment, &workspace, &[], &root.join("scratch"))?;
        plan.hide(workspace.join("hidden"), false);
        plan.show(workspace.join("guarded"), false);
        plan.show(workspace, true);
        io::Result::Ok((plan.confine(TRIAL)?, folder))
    };
    let (command, _folder) = tokio::task::spawn_blocking(prepare).await??;
    let finished = run(command, TIME_LIMIT, Limits::default(), std::future::pending()).await?;
    match (finished.end, finished.output.to_string().trim()) {
        (End::Exited(0), "") => Ok(()),
        (End::Exited(0), faults) => Err(io::Error::other(faults.replace('\n', "; "))),
        (end, output) => Err(io::Error::other(format!("{end}. {output}"))),
    }
}
