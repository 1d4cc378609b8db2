//! `daemon status` and `daemon stop`.

use std::{pin::pin, time::Duration};

use serde::Serialize;
use tokio::time::timeout;

use super::{
    arguments::Json,
    context::Context,
    error::{Exit, Result},
    render::figures,
    text,
};
use crate::protocol::DaemonView;

const NOTICEABLE_WAIT: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct Report {
    running: bool,
    #[serde(flatten)]
    daemon: Option<DaemonView>,
}

pub async fn status(format: Json, context: &Context) -> Result<Exit> {
    let output = &context.output;
    match context.client().daemon_status().await? {
        daemon if format.json => output.json(&Report { running: daemon.is_some(), daemon })?,
        None => output.data("not running")?,
        Some(DaemonView { pid, build, started_at, live_teams }) => {
            let (teams, started) = (figures::counted(live_teams as u64, "live team"), figures::ago(started_at));
            let state = context.home.state().display();
            output.data(&text::block(&format!(
                "running: pid {pid}, {teams}, started {started}\nbuild: {build}\nstate: {state}"
            )))?;
        }
    }
    Ok(Exit::Done)
}

pub async fn stop(context: &Context) -> Result<Exit> {
    let client = context.client();
    let mut stopping = pin!(client.stop_daemon());
    let stopped = match timeout(NOTICEABLE_WAIT, &mut stopping).await {
        Ok(stopped) => stopped?,
        Err(_) => {
            context.output.note("Waiting for the calls in flight, so that they needn't be paid for again");
            stopping.await?
        }
    };
    context.output.note(if stopped {
        "The daemon has stopped; any running team is paused"
    } else {
        "No daemon is running"
    });
    Ok(Exit::Done)
}
