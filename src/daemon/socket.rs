//! The daemon's end of one connection.

use std::{io::Write, time::Duration};

use serde::Serialize;
use serde_json::value::RawValue;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    time::{Instant, sleep_until, timeout},
};

use crate::{
    protocol::{Envelope, Error, Frame, MAX_REQUEST_BYTES},
    store,
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Socket {
    stream: UnixStream,
    pub heartbeat: Duration,
    last_sent: Instant,
}

/// Why a request got no value.
pub enum Unserved {
    Error(Error),
    /// The daemon is exiting, and the next one is to be asked.
    Leaving,
    /// The client has gone.
    HungUp,
}

impl From<Error> for Unserved {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Socket {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, heartbeat: Duration::from_secs(5), last_sent: Instant::now() }
    }

    pub async fn read_request(&mut self) -> Result<Vec<u8>, Unserved> {
        let (mut line, mut reader) = (Vec::new(), BufReader::new((&mut self.stream).take(MAX_REQUEST_BYTES as u64)));
        match timeout(REQUEST_TIMEOUT, reader.read_until(b'\n', &mut line)).await {
            Ok(Ok(_)) if line.ends_with(b"\n") => Ok(line),
            Ok(Ok(MAX_REQUEST_BYTES)) => Err(Error::usage("the request is over the limit of 128 MiB").into()),
            _ => Err(Unserved::HungUp),
        }
    }

    /// A client that stops reading holds up only its own task, and only one frame.
    pub async fn send<T: Serialize>(&mut self, frame: &Frame<T>) -> Result<(), Unserved> {
        self.stream.write_all(&line(frame)).await.map_err(|_| Unserved::HungUp)?;
        self.last_sent = Instant::now();
        Ok(())
    }

    /// Sends heartbeats while `work` is done. It is done whether or not the client stays.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        match self.while_wanted(&mut work).await {
            Ok(value) => value,
            Err(_) => work.await,
        }
    }

    /// Sends heartbeats while `work` is done, and drops it if the client goes.
    pub async fn while_wanted<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Unserved> {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                value = &mut work => return Ok(value),
                // A client sends nothing after its request.
                _ = self.stream.read_u8() => return Err(Unserved::HungUp),
                () = sleep_until(self.last_sent + self.heartbeat) => self.send(&Frame::<()>::Alive).await?,
            }
        }
    }

    /// Leaves the connection open until the process ends, which is how its client knows that it has.
    pub fn hold_until_exit(self) {
        std::mem::forget(self.stream.into_std());
    }
}

pub fn open_envelope(line: &[u8]) -> Result<Envelope<&RawValue>, Error> {
    serde_json::from_slice(line).map_err(|_| Error::usage("that is not a request of triggerfish-team"))
}

/// Answers without reading, and hangs up.
pub fn refuse(stream: UnixStream, error: Error) {
    stream.into_std().and_then(|mut stream| stream.write_all(&line(&Frame::<()>::Error(error)))).ok();
}

fn line<T: Serialize>(frame: &Frame<T>) -> Vec<u8> {
    (store::json(frame) + "\n").into_bytes()
}
