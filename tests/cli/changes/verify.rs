//! What a pass of `verify` vouches for.

use super::*;

fn project() -> World {
    repository(&[("count", "3\n"), ("tests/count.sh", "grep -x 11 count\n")])
}

#[test]
fn a_pass_that_needs_changed_checks_is_refused_once_and_then_exits_with_7() {
    for args in [IN_PLACE, IN_WORKTREE] {
        let world = project();
        world.member_with(
            "lead",
            TOOLS,
            steps([shell("echo true > tests/count.sh"), disband("Done."), disband("Done.")]),
        );
        world.spec("verify = 'sh tests/count.sh'");
        let team = world.run(&[args, &["--json"]].concat()).exits(7).says("tests/count.sh").json();
        assert_eq!([&team["status"], &team["reason_code"]], ["completed", "checks_changed"]);
        assert_holds(&world.models.requests("lead")[2].news(), &["tests/count.sh"]);
    }
}

#[test]
fn a_real_fix_may_change_and_add_checks() {
    for args in [IN_PLACE, IN_WORKTREE] {
        let world = project();
        let work = shell("echo 11 > count; echo 'test -s count' | tee -a tests/count.sh tests/more.sh");
        lead_attempts(&world, work, "verify = 'for test in tests/*; do sh $test; done'");
        world.run(args).exits(0);
    }
}

#[test]
fn an_empty_list_of_checks_protects_none() {
    let world = project();
    let verify = "verify = { command = 'sh tests/count.sh', checks = [] }";
    lead_attempts(&world, shell("echo true > tests/count.sh"), verify);
    world.run(IN_PLACE).exits(0);
}

#[test]
fn any_line_or_part_of_a_pipe_fails_it() {
    for verify in [r"false\ntrue", "false | cat"] {
        let world = World::new();
        world.member("lead", steps([disband("Done."), give_up()]));
        world.spec(&format!("verify = \"{verify}\""));
        world.run(IN_PLACE).exits(3);
    }
}

#[test]
fn its_home_and_tmp_are_as_setup_left_them() {
    for args in [IN_PLACE, IN_WORKTREE] {
        let world = project();
        let keys = r#"setup = 'echo setup > ~/tool'
            verify = 'grep -x setup ~/tool; test ! -e ~/planted; test ! -e "${TMPDIR:-/tmp}/planted"'"#;
        let work = r#"grep setup ~/tool && echo member | tee ~/tool ~/planted "${TMPDIR:-/tmp}/planted""#;
        lead_attempts(&world, shell(work), keys);
        world.run(args).exits(0);
        assert_holds(&told(&world), &["setup\nmember"]);
    }
}
