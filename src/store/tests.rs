use std::fs;

use super::*;
use crate::{
    classification::{Clearance, Text},
    spec::TeamSpec,
    team::{Detail, Entry, tests::team},
};

fn first_commit(row: Row) -> Commit {
    let mut team = team(&TeamSpec::for_test("", &[("lead", "")]), false);
    let creation = Creation { charter: Arc::clone(team.charter()), plan: "plan".into(), key: None };
    let entry = Some(Entry::Start { tools: Arc::default(), outline: None });
    team.record(
        EventKind::Prompt,
        team.lead(),
        Text::plain("hello"),
        Detail { entry, is_minor: true, ..Detail::default() },
    );
    Commit {
        team: row,
        creation: Some(creation),
        variables: Some("variables".into()),
        parts: team.changes_since(None),
        events: team.take_events(),
        ..Commit::default()
    }
}

fn history(reader: &Reader, team: Row) -> Vec<String> {
    let mut entries = Vec::new();
    let take = |event: Event| {
        entries.extend(event.text.shown_to(Clearance::FULL).map(ToString::to_string));
        Ok(())
    };
    reader.conversations(team, take).unwrap();
    entries
}

#[tokio::test]
async fn a_commit_can_be_repeated_and_closing_can_drop_all_but_the_record() {
    let folder = tempfile::tempdir().unwrap();
    let (reader, writer) = open(&folder.path().join("state.db")).unwrap();
    let commit = Arc::new(first_commit(1));
    for _ in 0..2 {
        writer.commit(Arc::clone(&commit)).await.unwrap();
    }
    assert_eq!(reader.open_teams().unwrap().len(), 1);
    assert_eq!((history(&reader, 1), reader.events(1, 0, 9, false).unwrap().0.len()), (vec!["hello".into()], 1));

    writer
        .commit(Arc::new(Commit { team: 1, closed_at: Some(7), drops_conversations: true, ..Commit::default() }))
        .await
        .unwrap();
    assert_eq!((reader.open_teams().unwrap(), reader.plan(1).unwrap(), history(&reader, 1)), (vec![], None, vec![]));
    assert_eq!((reader.closed_by(6, 9).unwrap().len(), reader.closed_by(7, 9).unwrap().len()), (0, 1));
    assert_eq!(reader.team(1).unwrap().unwrap().charter().name, "crew");

    writer.remove(vec![1]).await.unwrap();
    assert!(reader.team(1).unwrap().is_none() && reader.event(1, 1).unwrap().is_none());
}

#[tokio::test]
async fn a_commit_that_fails_stores_nothing_and_spares_the_others_in_its_group() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let (reader, writer) = open(&path).unwrap();
    let trap = "CREATE TRIGGER trap BEFORE INSERT ON events WHEN new.team = 2 BEGIN SELECT raise(FAIL, 'no'); END";
    rusqlite::Connection::open(&path).unwrap().execute_batch(trap).unwrap();
    let commit = |team| writer.commit(Arc::new(Commit { creation: None, ..first_commit(team) }));
    let results = futures::future::join_all([1, 2, 3].map(commit)).await;
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!([1, 2, 3].map(|team| history(&reader, team).len()), [1, 0, 1]);
}

#[tokio::test]
async fn nothing_is_acknowledged_once_the_file_is_gone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let (_reader, writer) = open(&path).unwrap();
    fs::remove_file(&path).unwrap();
    assert!(writer.commit(Arc::new(first_commit(1))).await.is_err());
    assert_eq!(writer.check(), Err(Error::Vanished));
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", FORMAT + 1).unwrap();
    let before = fs::read(&path).unwrap();
    assert_eq!(open(&path).err(), Some(Error::Newer(FORMAT + 1)));
    assert_eq!(fs::read(&path).unwrap(), before);
}
