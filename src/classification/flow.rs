//! The rules of flow: no read above a ceiling, and no write below a taint.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::Level;

/// Why a flow is not allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is {level}, above your ceiling of {ceiling}")]
    AboveCeiling { level: Level, ceiling: Level },
    #[error("it is {level}, and you have read {taint} data")]
    WriteDown { level: Level, taint: Level },
}

/// How a message of some level reaches a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// As it is: the member has read that level already.
    Open,
    /// Held until the member chooses to open it.
    Sealed,
    Refused(Refusal),
}

/// A member, as far as flows go: the most that it has read, and the most that it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    taint: Level,
    ceiling: Level,
}

impl Subject {
    pub fn new(ceiling: Level) -> Self {
        Self { taint: Level::Public, ceiling }
    }

    pub fn taint(self) -> Level {
        self.taint
    }

    pub fn ceiling(self) -> Level {
        self.ceiling
    }

    /// With no higher a ceiling than this. `None` if it has read more already.
    pub fn limited_to(self, ceiling: Level) -> Option<Self> {
        (self.taint <= ceiling).then(|| Self { ceiling: self.ceiling.min(ceiling), ..self })
    }

    /// Whether data of this level can be shown without raising the taint.
    pub fn knows(self, level: Level) -> bool {
        level <= self.taint
    }

    pub fn may_read(self, level: Level) -> Result<(), Refusal> {
        if level <= self.ceiling { Ok(()) } else { Err(Refusal::AboveCeiling { level, ceiling: self.ceiling }) }
    }

    /// Whether the member may put data in a place of this level.
    pub fn may_write(self, level: Level) -> Result<(), Refusal> {
        if level >= self.taint { Ok(()) } else { Err(Refusal::WriteDown { level, taint: self.taint }) }
    }

    /// Takes on `level`, unless the ceiling forbids it. Taint never falls.
    pub fn raise(&mut self, level: Level) -> Result<(), Refusal> {
        self.may_read(level)?;
        self.taint = self.taint.max(level);
        Ok(())
    }

    pub fn delivery(self, level: Level) -> Delivery {
        match self.may_read(level) {
            Err(refusal) => Delivery::Refused(refusal),
            Ok(()) if self.knows(level) => Delivery::Open,
            Ok(()) => Delivery::Sealed,
        }
    }

    /// The content of `data`, if the member can be shown it without a rise in taint.
    pub fn see<T>(self, data: &Labelled<T>) -> Option<&T> {
        self.knows(data.level).then_some(&data.value)
    }

    /// Marks something that the member puts out, or is about to be shown.
    pub fn label<T>(self, value: T) -> Labelled<T> {
        Labelled::new(self.taint, value)
    }
}

/// The most that a creator's command may show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clearance(pub Level);

impl Clearance {
    pub const FULL: Self = Self(Level::Restricted);

    pub fn covers(self, level: Level) -> bool {
        level <= self.0
    }
}

/// A value that can't be had without honouring its level.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Labelled<T> {
    level: Level,
    value: T,
}

impl<T> Labelled<T> {
    pub fn new(level: Level, value: T) -> Self {
        Self { level, value }
    }

    pub fn public(value: T) -> Self {
        Self::new(Level::Public, value)
    }

    pub fn level(&self) -> Level {
        self.level
    }

    pub fn as_ref(&self) -> Labelled<&T> {
        Labelled::new(self.level, &self.value)
    }

    /// Reshapes the value under the same label. A plain function captures nothing, so it has nowhere to leak to.
    pub fn map<U>(self, reshape: fn(T) -> U) -> Labelled<U> {
        Labelled::new(self.level, reshape(self.value))
    }

    /// Pairs two values under the higher of their labels.
    pub fn zip<U>(self, other: Labelled<U>) -> Labelled<(T, U)> {
        Labelled::new(self.level.max(other.level), (self.value, other.value))
    }

    /// Gives the value to a member, whose taint rises to its level.
    pub fn read_by(self, reader: &mut Subject) -> Result<T, Refusal> {
        reader.raise(self.level).map(|()| self.value)
    }

    pub fn shown_to(&self, clearance: Clearance) -> Option<&T> {
        clearance.covers(self.level).then_some(&self.value)
    }
}

/// Labelled text, which is cheap to clone.
pub type Text = Labelled<Arc<str>>;

impl Text {
    pub fn plain(text: impl Into<Arc<str>>) -> Self {
        Self::public(text.into())
    }

    /// Joins texts under the highest of their labels.
    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let (mut level, mut joined) = (Level::Public, String::new());
        for part in parts {
            level = level.max(part.level);
            joined.push_str(&part.value);
        }
        Self::new(level, joined.into())
    }

    pub fn prefixed(&self, prefix: impl Into<Arc<str>>) -> Self {
        Self::concat([&Self::plain(prefix), self])
    }

    /// The start of the text, saying how much is left out.
    pub fn clipped(&self, bytes: usize) -> Self {
        let (kept, rest) = self.value.split_at(self.value.floor_char_boundary(bytes));
        if rest.is_empty() {
            return self.clone();
        }
        Self::new(self.level, format!("{kept}… [{} more bytes]", rest.len()).into())
    }

    /// In bytes. For limits and estimates, never for showing to a member.
    pub fn size(&self) -> usize {
        self.value.len()
    }
}

/// Shows the level alone, so that content can't reach a log or a panic message.
impl<T> fmt::Debug for Labelled<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Labelled({})", self.level)
    }
}
