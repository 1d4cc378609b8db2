use super::*;

const COMMIT: &str = "git init -qb main; git add -A; git commit -qm first";
/// Prints all that git and its folder hold.
const DUMP: &str = "git cat-file --batch-all-objects --batch; git ls-files; grep -r '' $(git rev-parse --git-dir)";

#[tokio::test]
async fn git_reads_and_shows_no_login_and_nothing_that_was_never_committed() {
    let site = Site::with(&[("a.txt", "old\n")]);
    site.shell(&format!("{COMMIT}; git remote add origin https://user:{SECRET}@example.invalid/a"));
    site.shell(&format!("echo {SECRET} > .env; git add .env; git reset -q .env"));
    let mut member = site.member("");
    member.run("echo new > a.txt; git diff; git log --oneline; git branch").await.shows("-old\n+new").shows("* main");
    member.run(DUMP).await.shows("first").lacks(SECRET);
    member.read(".git/config").await.refused("credentials");
    member.run("git checkout a.txt").await.fails("git apply -R").lacks("write_paths");
    member.run("git diff a.txt | git apply -R; cat a.txt; echo new > a.txt").await.shows("old");
    member.run("git commit -am second; mv .git moved; touch .git/hook").await.fails("Read-only");
    site.shell("test $(git rev-list --count HEAD) = 1; git commit -qam theirs");
    member.run("git log --oneline").await.shows("theirs");
}

#[tokio::test]
async fn a_higher_history_is_kept_back_and_diff_still_works() {
    let site = Site::with(&[("a.txt", "old\n"), ("finance/merger.txt", SECRET)]);
    site.shell(COMMIT);
    let mut member = site.member(FINANCE);
    let note = member.toolbox.survey(Clearance::FULL).await.unwrap().1.remove(0);
    assert!(note.contains("finance/merger.txt") && note.contains(r#"PUBLIC = [".git"]"#), "{note}");
    member.run("echo new > a.txt; git diff HEAD").await.shows("-old\n+new").shows("its history is CONFIDENTIAL");
    member.run(DUMP).await.lacks(SECRET).lacks("merger");
    member.run_at(Level::Confidential, "git show HEAD:finance/merger.txt").await.shows(SECRET);
    site.member(&format!("{FINANCE}\nclassification.PUBLIC = ['.git']")).run("git log").await.shows("first");
}

#[tokio::test]
async fn a_secret_that_was_deleted_still_raises_the_history() {
    let site = Site::with(&[("a.txt", "a"), (".env", SECRET)]);
    site.shell(&format!("{COMMIT}; git rm -q .env; git commit -qm second"));
    site.member("").run(DUMP).await.shows("a.txt").lacks(SECRET);
}

#[tokio::test]
async fn a_subfolder_gets_nothing_of_the_rest_of_its_repository() {
    let site = Site::with(&[("part/a.txt", "old\n"), ("other/b.txt", SECRET)]);
    site.shell(COMMIT);
    let mut member = site.member("workspace = 'part'");
    member.run("echo new > a.txt; git status --short; git diff").await.shows(" M a.txt\ndiff --git a/part/a.txt");
    member.run(&format!("{DUMP}; cat ../other/b.txt")).await.lacks(SECRET);
}

#[tokio::test]
async fn a_worktree_in_the_state_folder_works_and_shows_no_state() {
    let site = Site::with(&[("a.txt", "old\n"), ("../state/state.db", SECRET)]);
    site.shell(&format!("{COMMIT}; git worktree add -qb team ../state/worktrees/1"));
    let mut spec = site.spec("");
    spec.workspace = site.state.join("worktrees/1");
    let mut member = Member::of(Arc::new(site.toolbox(spec)), Level::Public);
    member.edit("a.txt", "old", "new").await.done();
    member.run("git diff; git branch --show-current; git log").await.shows("+new\nteam").shows("first");
    member.run("cat ../../state.db; echo x > .git").await.fails("Read-only").lacks(SECRET);
}

#[tokio::test]
async fn a_new_repository_and_one_with_a_submodule_work() {
    let site = Site::with(&[("../module/m.txt", "m"), ("a.txt", "old\n")]);
    site.shell("git init -qb main; git add a.txt");
    site.member("").run("git status --short").await.shows("A  a.txt");
    site.shell(&format!("(cd ../module; {COMMIT}); git -c protocol.file.allow=always submodule -q add ../module"));
    site.shell("git commit -qm first");
    site.member("").run("echo new > a.txt; git status --short && git diff && cat module/m.txt").await.shows("+new\nm");
}
