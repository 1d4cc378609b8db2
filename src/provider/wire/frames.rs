//! Splits a body into the JSON texts that it carries, wherever its chunks happen to end.

use rig_core::http_client::framing::SseFramer;

pub struct Frames {
    kind: Kind,
    /// What has come of the line, or of the whole document.
    partial: Vec<u8>,
}

enum Kind {
    Events(SseFramer),
    Lines,
    Document,
}

impl Frames {
    pub fn events() -> Self {
        Self { kind: Kind::Events(SseFramer::new()), partial: Vec::new() }
    }

    pub fn lines() -> Self {
        Self { kind: Kind::Lines, partial: Vec::new() }
    }

    pub fn document() -> Self {
        Self { kind: Kind::Document, partial: Vec::new() }
    }

    /// The frames that `chunk` completes.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<String> {
        let mut frames = Vec::new();
        // rig's framer gets one whole line at a time: it takes quadratic time over anything else.
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.partial.extend_from_slice(piece);
            if piece.ends_with(b"\n") && !matches!(self.kind, Kind::Document) {
                self.take_partial(&mut frames);
            }
        }
        frames
    }

    /// The frame that the end of the body completes.
    pub fn close(&mut self) -> Vec<String> {
        let mut frames = Vec::new();
        self.partial.extend_from_slice(b"\n\n");
        self.take_partial(&mut frames);
        frames
    }

    fn take_partial(&mut self, frames: &mut Vec<String>) {
        let filled = |frame: &String| !frame.trim().is_empty();
        match &mut self.kind {
            Kind::Events(framer) => frames.extend(framer.push(&self.partial).map(|event| event.data).filter(filled)),
            Kind::Lines | Kind::Document => {
                frames.extend(Some(String::from_utf8_lossy(&self.partial).into_owned()).filter(filled));
            }
        }
        self.partial.clear();
    }
}
