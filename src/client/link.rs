//! One request, sent as often as it takes to a daemon that may be absent, leaving or killed.

use std::{
    io::{self, ErrorKind},
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use serde::de::DeserializeOwned;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    time::{Instant, sleep, timeout},
};

use super::start::{PATIENCE, Starter};
use crate::{
    home::Home,
    protocol::{BUILD, Caller, Envelope, Error, Follow, Frame, Request, Submission, Until},
    store,
};

/// A request that has seen this many daemons die in a row may be what kills them.
const MAX_LOSSES: u32 = 50;
const MISSED_HEARTBEATS: u32 = 3;

pub struct Link {
    home: Home,
    caller: Caller,
    starter: Starter,
    /// Only a command's first contact replaces a daemon, so that an old `wait` and a new build can't take turns at it.
    is_fresh: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum IfAbsent {
    Start,
    /// Until someone else starts one.
    Wait,
    GiveUp,
}

pub struct Exchange {
    pub request: Request,
    if_absent: IfAbsent,
    connection: Option<BufReader<UnixStream>>,
}

impl Link {
    pub fn new(home: Home, caller: Caller) -> Self {
        Self { starter: Starter::new(home.clone()), home, caller, is_fresh: AtomicBool::new(true) }
    }

    async fn connect(&self, if_absent: IfAbsent) -> Result<Option<UnixStream>, Error> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(1));
        loop {
            let cause = match self.home.connect().await {
                Ok(stream) => return Ok(Some(stream)),
                Err(error) => error,
            };
            // A reset is a daemon that died with this connection in its queue, and the last is a full queue.
            let kinds = [
                ErrorKind::NotFound,
                ErrorKind::ConnectionRefused,
                ErrorKind::ConnectionReset,
                ErrorKind::NotADirectory,
                ErrorKind::WouldBlock,
            ];
            if !kinds.contains(&cause.kind()) || (if_absent != IfAbsent::Wait && began.elapsed() > PATIENCE) {
                return Err(self.trouble(&format!("can't be reached at {}: {cause}", self.home.socket().display())));
            }
            match if_absent {
                IfAbsent::GiveUp if !self.starter.is_locked() => return Ok(None),
                IfAbsent::Start if self.starter.start().await? => continue,
                _ => sleep(pause).await,
            }
            pause = (pause * 2).min(Duration::from_millis(if if_absent == IfAbsent::Wait { 500 } else { 50 }));
        }
    }

    fn trouble(&self, what: &str) -> Error {
        Error::failed(format!("the daemon {what}; its log is {}", self.home.log().display()))
    }
}

impl Exchange {
    pub fn new(request: Request, if_absent: IfAbsent) -> Self {
        Self { request, if_absent, connection: None }
    }

    pub async fn require_next<T: DeserializeOwned>(&mut self, link: &Link) -> Result<T, Error> {
        self.next(link).await?.ok_or_else(|| link.trouble("is not running"))
    }

    /// The next value; None if there is no daemon, and none is to be started.
    pub async fn next<T: DeserializeOwned>(&mut self, link: &Link) -> Result<Option<T>, Error> {
        let mut losses = 0;
        while losses < MAX_LOSSES {
            if self.connection.is_none() && !self.send(link).await? {
                return Ok(None);
            }
            let Some(line) = self.read_line().await? else {
                (self.connection, losses) = (None, losses + 1);
                continue;
            };
            let unreadable = |_| link.trouble("is of another version; run the command again, or restart this program");
            match serde_json::from_slice(&line).map_err(unreadable)? {
                Frame::Value(value) => {
                    link.is_fresh.fetch_and(self.if_absent == IfAbsent::GiveUp, Ordering::Relaxed);
                    return Ok(Some(value));
                }
                Frame::Error(error) => return Err(error),
                Frame::Found(id) => {
                    link.is_fresh.store(false, Ordering::Relaxed);
                    (self.if_absent, losses) = (IfAbsent::Start, 0);
                    if let Request::Follow { team, .. } = &mut self.request {
                        *team = id.to_string();
                    }
                }
                Frame::Alive => {}
                Frame::Leaving { for_good } => {
                    link.is_fresh.store(false, Ordering::Relaxed);
                    if for_good
                        && matches!(self.request, Request::Follow { follow: Follow { until: Until::Ended, .. }, .. })
                    {
                        self.if_absent = IfAbsent::Wait;
                    }
                    self.until_closed().await?;
                }
            }
        }
        Err(link.trouble("keeps ending before it answers"))
    }

    /// A daemon that is leaving keeps its connections open until it has let go of its lock.
    pub async fn until_closed(&mut self) -> Result<(), Error> {
        while self.read_line().await?.is_some() {}
        self.connection = None;
        Ok(())
    }

    /// False if there is no daemon to send it to.
    async fn send(&mut self, link: &Link) -> Result<bool, Error> {
        let Some(mut stream) = link.connect(self.if_absent).await? else { return Ok(false) };
        let replace = self.if_absent == IfAbsent::Start && link.is_fresh.load(Ordering::Relaxed);
        let body = Submission { caller: &link.caller, request: &self.request };
        let envelope = Envelope { build: BUILD.into(), format: store::FORMAT, replace, body };
        let mut line = serde_json::to_vec(&envelope).map_err(|error| Error::usage(error.to_string()))?;
        line.push(b'\n');
        // If this fails, the daemon has said why or is gone, and reading tells which.
        self.in_time(stream.write_all(&line)).await?.ok();
        self.connection = Some(BufReader::new(stream));
        Ok(true)
    }

    /// None once the connection has ended.
    async fn read_line(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let Some(mut connection) = self.connection.take() else { return Ok(None) };
        let mut line = Vec::new();
        let read = self.in_time(connection.read_until(b'\n', &mut line)).await?;
        self.connection = Some(connection);
        Ok((read.is_ok() && line.ends_with(b"\n")).then_some(line))
    }

    async fn in_time<T>(&self, io: impl Future<Output = io::Result<T>>) -> Result<io::Result<T>, Error> {
        let limit = self.request.heartbeat() * MISSED_HEARTBEATS;
        timeout(limit, io).await.map_err(|_| {
            Error::failed(format!(
                "the daemon has not answered for {} s; if it is stuck, `kill -9` it, and the next command will start \
                 one that goes on with its teams",
                limit.as_secs()
            ))
        })
    }
}
