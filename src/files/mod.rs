//! Reading, comparing and copying whole folders that members can write. No link is ever followed, so one that a
//! command plants or swaps in leads nowhere. All of it blocks.

mod folders;
mod ignores;
mod mirror;
mod snapshot;
mod tree;
mod unlocked;

pub use folders::{FolderKind, FolderRole, role_on_the_way};
pub use ignores::{Ignores, patterns};
pub use mirror::{Mirror, Mirrored, clone_folder};
pub use snapshot::{ContentId, Entry, Kind, RelativePath, Snapshot, Visit, now};
pub use tree::{Dating, Tree, discard, remove_folder, unless_missing};
