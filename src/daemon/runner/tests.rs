use tokio::task::LocalSet;

use super::*;
use crate::{
    agent::Briefing,
    home::Home,
    spec::TeamSpec,
    team::{MemberStatus, tests::team},
};

#[tokio::test]
async fn a_panic_in_a_members_task_fails_that_member_alone() {
    let folder = tempfile::tempdir().unwrap();
    let services = Rc::new(Services::open(Home::at(folder.path().into())).unwrap());
    let spec = TeamSpec::for_test("", &[("lead", ""), ("a", "initial_task = 'Go.'"), ("b", "initial_task = 'Go.'")]);
    let (team, variables) = (team(&spec, false), Variables::take(&spec, &Default::default()));
    let ids = ["lead", "a", "b"].map(|role| team.charter().find(role).unwrap());
    let briefing =
        Briefing { spec: spec.into(), model_info: Default::default(), catalogue: Default::default(), files: vec![] };
    let changes = changes(&services, team.charter().id, &briefing.spec, None, variables.environment());
    let (mut runner, _handle) = Runner::new(
        &services,
        1,
        team,
        Rc::new(Plan { briefing, worktree: None, model_settings: None }),
        changes,
        variables,
    );

    let step = async {
        runner.advance();
        // In place of the three model calls that are due.
        assert_eq!(std::mem::take(&mut runner.due).len(), 3);
        runner.executor.spawn(ids[0], std::future::pending());
        runner.executor.spawn(ids[1], async { panic!("a bug") });
        runner.executor.spawn(ids[2], std::future::pending());
        runner.take_news().await;
        runner.advance();
    };
    LocalSet::new().run_until(step).await;

    let statuses = ids.map(|id| runner.team.member(id).status());
    assert_eq!(statuses, [MemberStatus::Active, MemberStatus::Failed, MemberStatus::Active]);
    assert_eq!(runner.team.status(), Status::Running);
}
