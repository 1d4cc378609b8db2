//! One trait over rig's wires, which lets us encode and decode apart. rig's own driver does both for each request.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    task::Poll,
};

use rig_core::{
    ProviderError,
    completion::CompletionRequest,
    driver::{Exchange, Model, Opened, Opening, Transport},
    error::EncodeError,
    message::Origin,
    operation::Completion,
    streaming::CompletionStream,
    wire::{
        Body, Descriptor, Encoded, Mode, Operation, Wire, WireFrame,
        document::{Reassemble, Serves},
    },
};

use crate::provider::lock;

#[expect(clippy::result_large_err, reason = "the error type is rig's")]
pub trait Format: Send + Sync {
    fn encode(&self, request: CompletionRequest) -> Result<http::Request<Vec<u8>>, ProviderError>;

    /// The events of a reply, as its frames are put in `inbox`.
    fn decode(&self, inbox: Inbox) -> Result<CompletionStream, ProviderError>;

    /// What a turn must be marked with for rig to send its items back unchanged.
    fn origin(&self) -> Option<Origin>;
}

impl<W: Wire<Op = Completion, Payload = Encoded, Frame = WireFrame>> Format for W {
    fn encode(&self, request: CompletionRequest) -> Result<http::Request<Vec<u8>>, ProviderError> {
        let request = Completion::prepare(request, &self.describe())?;
        Ok(Wire::encode(self, request, Mode::Streaming)?.request.map(|body| match body {
            Body::Bytes(bytes) => bytes,
            Body::Multipart(_) => Vec::new(),
        }))
    }

    fn decode(&self, inbox: Inbox) -> Result<CompletionStream, ProviderError> {
        Model::new(DecodeOnly(self.clone()), inbox).stream(CompletionRequest::new("unsent"))
    }

    fn origin(&self) -> Option<Origin> {
        self.describe().replay.map(|target| Origin::new(target.api(), target.provider(), target.model()))
    }
}

/// A queue of frames for rig; `None` ends it. It needs no waker, since the code that fills it polls the events right
/// after.
#[derive(Clone, Default)]
pub struct Inbox(Arc<Mutex<VecDeque<Option<WireFrame>>>>);

impl Inbox {
    pub fn put(&self, frame: Option<String>) {
        lock(&self.0).push_back(frame.map(WireFrame::Text));
    }
}

impl<W: Wire<Op = Completion, Frame = WireFrame>> Transport<DecodeOnly<W>> for Inbox {
    fn send(&self, (): (), _: Exchange) -> Opening<WireFrame> {
        let frames = self.0.clone();
        Opening::ready(Opened::new(futures::stream::poll_fn(move |_| match lock(&frames).pop_front() {
            Some(frame) => Poll::Ready(frame.map(Ok)),
            None => Poll::Pending,
        })))
    }
}

/// A wire that encodes nothing, and doesn't parse each frame a second time to keep the provider's whole document.
#[derive(Clone)]
struct DecodeOnly<W>(W);

impl<W: Wire<Op = Completion, Frame = WireFrame>> Wire for DecodeOnly<W> {
    type Op = Completion;
    type Payload = ();
    type Frame = WireFrame;
    type Decoder<'id> = W::Decoder<'id>;
    type Reassembler = NoDocument;

    fn describe(&self) -> Descriptor<'_> {
        self.0.describe()
    }

    fn encode(&self, _: CompletionRequest, _: Mode) -> Result<(), EncodeError> {
        Ok(())
    }

    fn decoder<'id>(&self) -> Self::Decoder<'id> {
        self.0.decoder()
    }
}

#[derive(Default)]
struct NoDocument;

impl Serves<Completion> for NoDocument {}

impl Reassemble<WireFrame> for NoDocument {
    fn absorb(&mut self, _: &WireFrame) {}

    fn finish(self) -> serde_json::Value {
        serde_json::Value::Null
    }
}
