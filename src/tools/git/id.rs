//! An object's id, in a form that is small enough to keep one for each object of a large history.

use std::{fmt, io, str::FromStr};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObjectId {
    Sha1(u128, u32),
    Sha256(u128, u128),
}

impl FromStr for ObjectId {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let parse = |(start, end): (&str, &str)| {
            let start = u128::from_str_radix(start, 16).ok()?;
            match end.len() {
                8 => Some(Self::Sha1(start, u32::from_str_radix(end, 16).ok()?)),
                32 => Some(Self::Sha256(start, u128::from_str_radix(end, 16).ok()?)),
                _ => None,
            }
        };
        text.split_at_checked(32).and_then(parse).ok_or_else(|| io::Error::other(format!("{text:?} is no object id")))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sha1(start, end) => write!(out, "{start:032x}{end:08x}"),
            Self::Sha256(start, end) => write!(out, "{start:032x}{end:032x}"),
        }
    }
}
