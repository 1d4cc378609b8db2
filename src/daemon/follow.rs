//! Sends a team's events and changes as they are stored. Events come from disk a page at a time, so a slow reader
//! costs no memory and misses nothing.

use std::time::Duration;

use tokio::{sync::watch, task::yield_now, time::timeout};

use super::{
    activity::{Activities, Activity},
    registry::{self, Found, Registry},
    runner::{Handle, Snapshot, TeamRequest},
    services::{Services, ShutdownReason},
    socket::{Socket, Unserved},
    views,
};
use crate::{
    classification::Clearance,
    protocol::{Caller, Error, Follow, Frame, TeamView, Until, Update},
    store::Row,
    team::{MemberId, Seq, Status, Team},
};

/// Changes within this time go out together. The last update never waits.
const FRAME: Duration = Duration::from_millis(50);
/// How often a view is sent again if it has changed by time alone, as a countdown does.
const VIEW_REFRESH: Duration = Duration::from_secs(1);

pub async fn serve(
    registry: &Registry,
    team: &str,
    follow: &Follow,
    caller: Caller,
    socket: &mut Socket,
) -> Result<(), Unserved> {
    let found = registry.find(team)?;
    let (row, snapshots, activities) = match &found {
        Found::Open(handle) => (handle.row, handle.snapshot.clone(), handle.activities.subscribe()),
        Found::Closed(row, snapshot) => (*row, watch::channel(snapshot.clone()).1, Activities::new(0).subscribe()),
    };
    let team = snapshots.borrow().team.clone();
    let member =
        |role: &Option<String>| role.as_deref().map(|role| team.find_member(role)).transpose().map_err(Error::failed);
    let (role, streamed) = (member(&follow.role)?, member(&follow.stream)?);
    socket.send(&Frame::<()>::Found(team.charter().id)).await?;

    let mut _attachment = None;
    if let (Found::Open(handle), Until::Idle | Until::Settled) = (found, follow.until) {
        socket.during(registry::supply(&handle, &caller)).await;
        if follow.attach {
            let attachment = _attachment.insert(Attachment(handle));
            socket.during(attachment.0.ask(TeamRequest::Attach)).await;
        }
    }
    let (services, clearance, sent) = (&*registry.services, caller.clearance, follow.events_after);
    drop((team, caller));
    let (last_view, last_stream) = Default::default();
    let follower = Follower { services, row, follow, role, streamed, clearance, sent, last_view, last_stream };
    follower.run(snapshots, activities, socket).await
}

/// Tells the team when its `run` has gone, however the connection ends.
struct Attachment(Handle);

impl Drop for Attachment {
    fn drop(&mut self) {
        self.0.tell(TeamRequest::Detach);
    }
}

struct Follower<'a> {
    services: &'a Services,
    row: Row,
    follow: &'a Follow,
    role: Option<MemberId>,
    streamed: Option<MemberId>,
    clearance: Clearance,
    /// The last event that the client has; None if it wants none.
    sent: Option<Seq>,
    last_view: Option<TeamView>,
    last_stream: String,
}

impl Follower<'_> {
    async fn run(
        mut self,
        mut snapshots: watch::Receiver<Snapshot>,
        mut activities: watch::Receiver<Vec<Activity>>,
        socket: &mut Socket,
    ) -> Result<(), Unserved> {
        let until = self.follow.until;
        let shows_activities = self.follow.views || self.streamed.is_some();
        loop {
            // The team would look paused, but there is nothing left to resume.
            if self.services.shutdown_reason() == Some(ShutdownReason::StateLost) {
                return Err(Unserved::Leaving);
            }
            let has_task = snapshots.has_changed().is_ok();
            let snapshot = snapshots.borrow_and_update().clone();
            self.send_events(&snapshot.team, socket).await?;
            if has_reached(&snapshot, until) {
                let view = snapshot.view(&activities.borrow(), self.clearance);
                return send(Update::Reached(Box::new(view)), socket).await;
            }
            if !has_task {
                return Err(Unserved::Leaving);
            }
            let updates = self.changes(&snapshot, &activities.borrow_and_update());
            for update in updates {
                send(update, socket).await?;
            }
            drop(snapshot);
            let next = async {
                if !shows_activities && self.sent.is_none() {
                    return drop(snapshots.wait_for(|snapshot| has_reached(snapshot, until)).await);
                }
                tokio::select! {
                    _ = snapshots.changed() => {}
                    _ = timeout(VIEW_REFRESH, activities.changed()), if shows_activities => {}
                }
                drop(timeout(FRAME, snapshots.wait_for(|snapshot| has_reached(snapshot, until))).await);
            };
            socket.while_wanted(next).await?;
        }
    }

    async fn send_events(&mut self, team: &Team, socket: &mut Socket) -> Result<(), Unserved> {
        while let Some(sent) = self.sent.filter(|sent| *sent < team.last_seq()) {
            let full = self.follow.full;
            let (page, reached) = self.services.read(|store| store.events(self.row, sent, team.last_seq(), full))?;
            self.sent = Some(reached);
            let wanted =
                page.into_iter().filter(|event| self.role.is_none() || [event.member, event.to].contains(&self.role));
            let events: Vec<_> = wanted.map(|event| views::event(event, team, self.clearance, full)).collect();
            if !events.is_empty() {
                send(Update::Events(events), socket).await?;
            }
            if self.sent < Some(team.last_seq()) {
                socket.while_wanted(yield_now()).await?;
            }
        }
        Ok(())
    }

    fn changes(&mut self, snapshot: &Snapshot, activities: &[Activity]) -> Vec<Update> {
        let mut updates = Vec::new();
        let view = self.follow.views.then(|| snapshot.view(activities, self.clearance));
        if view != self.last_view {
            updates.extend(view.clone().map(Box::new).map(Update::Team));
            self.last_view = view;
        }
        if let Some((id, activity)) = self.streamed.and_then(|id| Some((id, activities.get(id.index())?))) {
            let said = views::text(&snapshot.team.subject(id).label(activity.said.as_str().into()), self.clearance);
            if said != self.last_stream {
                updates.push(Update::Stream(said.clone()));
                self.last_stream = said;
            }
        }
        updates
    }
}

fn has_reached(snapshot: &Snapshot, until: Until) -> bool {
    let team = &snapshot.team;
    let is_settled = team.status() != Status::Running || snapshot.storage_error.is_some();
    match until {
        Until::Now => true,
        _ if snapshot.is_closing => false,
        Until::Idle => is_settled || !team.anyone_in_turn(),
        Until::Settled => is_settled,
        Until::Ended => team.status().has_ended(),
    }
}

async fn send(update: Update, socket: &mut Socket) -> Result<(), Unserved> {
    socket.send(&Frame::Value(update)).await
}
