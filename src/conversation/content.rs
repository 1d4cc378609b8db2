//! What a user message or a tool's result holds.

use serde::Serialize;

use super::{Parcel, parcel::defuse};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Content(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    Mail(Parcel),
}

impl Content {
    pub fn mail(parcels: impl IntoIterator<Item = Parcel>) -> Self {
        Self(parcels.into_iter().map(Part::Mail).collect())
    }

    pub fn parcels(&self) -> impl Iterator<Item = &Parcel> {
        self.0.iter().filter_map(|part| if let Part::Mail(parcel) = part { Some(parcel) } else { None })
    }

    /// As a model is sent it. No text, not a file's either, can pass for a parcel's tag.
    pub fn render(&self) -> String {
        let render = |part: &Part| match part {
            Part::Text(text) => defuse(text).into_owned(),
            Part::Mail(parcel) => parcel.render(),
        };
        self.0.iter().map(render).collect::<Vec<_>>().join("\n")
    }

    /// About the length of [`Content::render`].
    pub fn size(&self) -> usize {
        let size = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::Mail(parcel) => parcel.size(),
        };
        self.0.iter().map(size).sum()
    }
}

impl<T: Into<String>> From<T> for Content {
    fn from(text: T) -> Self {
        Self(vec![Part::Text(text.into())])
    }
}
