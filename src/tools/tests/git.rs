use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use super::*;
use crate::{
    jobs::Stop,
    sandbox::{self, Place, Plan},
    tools::git::View,
};

const COMMIT: &str = "git init -qb main; git add -A; git commit -qm first";
/// Prints all that git and its folder hold.
const DUMP: &str = "git cat-file --batch-all-objects --batch; git ls-files; grep -r '' $(git rev-parse --git-dir)";
/// Adds a commit of half a mebibyte that can't be compressed.
const GROW: &str = "head -c 524288 /dev/urandom > data; git add data; git commit -qm grown";
/// Reads every object, and prints the small ones.
const CHECK: &str = "git fsck --full --no-dangling && git cat-file --batch-all-objects --batch-check \
    | while read id type size; do test $size -gt 9999 || git cat-file -p $id; done && echo whole";

impl Site {
    fn has_copied_history(&self) -> bool {
        fn bytes(path: &Path) -> u64 {
            let metadata = path.symlink_metadata().unwrap();
            if metadata.is_dir() {
                fs::read_dir(path).unwrap().map(|it| bytes(&it.unwrap().path())).sum()
            } else {
                metadata.len()
            }
        }
        bytes(&self.state.join("scratch")) > 256 << 10
    }

    /// Nothing but the test says which of its files are new.
    fn untracked_member(&self) -> Member {
        let setup = Setup::clone(&self.toolbox(self.spec("")).setup);
        let changes = Arc::new(Changes::untracked(&setup.state, &setup.scratch, &setup.spec, &setup.environment));
        Member::of(Arc::new(Toolbox::new(Setup { changes, ..setup })), Level::Confidential)
    }
}

impl Member {
    /// The one that its `PUBLIC` commands get, once one has run.
    async fn view(&self) -> Arc<View> {
        let workspace = self.toolbox.workspace().await.unwrap();
        let repository = workspace.repository.as_ref().unwrap();
        repository.view(&workspace.labels, Level::Public, &self.toolbox.setup.scratch, &Stop::default()).unwrap()
    }

    async fn show_as_new(&self, paths: &[impl AsRef<Path>]) {
        let paths: Vec<_> = paths.iter().map(|path| path.as_ref().into()).collect();
        self.view().await.show_as_new(&paths, &Stop::default()).unwrap();
    }
}

#[tokio::test]
async fn git_reads_and_shows_no_login_and_nothing_that_was_never_committed() {
    let site = Site::with(&[("a.txt", "old\n")]);
    site.shell(&format!("{COMMIT}; git remote add origin https://user:{SECRET}@example.invalid/a"));
    site.shell(&format!("echo {SECRET} > .env; git add .env; git reset -q .env"));
    let mut member = site.member("");
    member.run("echo new > a.txt; git diff; git log --oneline; git branch").await.shows("-old\n+new").shows("* main");
    member.run(DUMP).await.shows("first").lacks(SECRET);
    member.read(".git/config").await.refused("credentials");
    member.run("git checkout a.txt").await.fails("edit the file").lacks("git apply").lacks("write_paths");
    member.run("git commit -am second; mv .git moved; touch .git/hook").await.fails("Read-only");
    site.shell("test $(git rev-list --count HEAD) = 1; git commit -qam theirs");
    member.run("git log --oneline").await.shows("theirs");
}

#[tokio::test]
async fn a_higher_history_is_kept_back_and_diff_still_works() {
    let site = Site::with(&[("a.txt", "old\n"), ("finance/merger.txt", SECRET)]);
    site.shell(COMMIT);
    let mut member = site.member(FINANCE);
    let note = member.toolbox.try_sandbox(Clearance::FULL).await.unwrap().remove(0);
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

#[tokio::test]
async fn a_history_is_borrowed_however_it_is_stored() {
    let origin = format!("git init -qb main ../origin; (cd ../origin; {GROW}; {GROW}; git gc -q)");
    let start = format!("git init -qb main; {GROW}");
    for script in [
        format!("{start}; {GROW}"),
        format!("{start}; git gc -q; {GROW}"),
        format!("{start}; git repack -qd; {GROW}; git repack -qdb --write-midx"),
        format!("git init -qb main --object-format=sha256; {GROW}; git gc -q; {GROW}"),
        format!("{origin}; git clone -q --shared ../origin ."),
        format!("{origin}; git clone -q --depth 1 file://$PWD/../origin ."),
        format!("{origin}; git -C ../origin worktree add -q $PWD"),
        format!(
            "{start}; git switch -qc gone; {GROW}; git tag -am old old; git gc -q; git switch -q main; git branch -qD gone; git tag -d old"
        ),
    ] {
        let site = Site::with(&[]);
        site.shell(&script);
        site.member("").run(CHECK).await.shows("grown").shows("whole").lacks("Git shows only");
        assert!(!site.has_copied_history(), "{script}");
    }
}

#[tokio::test]
async fn more_large_files_than_can_be_borrowed_are_all_there() {
    let site = Site::with(&[]);
    site.shell(&format!("for n in $(seq 20); do head -c 140000 /dev/urandom > $n; done; {COMMIT}"));
    site.member("")
        .run(&format!("{CHECK}; test $(grep -c /objects/ /proc/self/mountinfo) -lt 12"))
        .await
        .shows("whole");
}

#[tokio::test]
async fn a_file_that_holds_anything_unjudged_or_higher_is_not_borrowed() {
    let (stage, forget) = (format!("echo {SECRET} > .env; git add .env"), "git reflog expire --expire=now --all");
    let side = |path: &str| {
        format!(
            "git switch -qc gone; mkdir finance; echo {SECRET} > {path}; git add -A; git commit -qm one; git rm -q {path}; \
             git commit -qm two; git gc -q; git switch -q main; git branch -qD gone; {forget}"
        )
    };
    for script in [
        format!("{stage}; git gc -q; git reset -q .env"),
        format!("{stage}; head -c 200000 /dev/urandom > b; git add b; git reset -q; git gc -q --cruft; git add b"),
        format!("{stage}; git update-ref refs/other/tree $(git write-tree); git reset -q; git gc -q"),
        side(".env"),
        side("finance/plan.txt"),
        format!(
            "{}; mv .git/objects ../shared; mkdir -p .git/objects/info; echo $PWD/../shared > .git/objects/info/alternates",
            side("plain.txt")
        ),
    ] {
        let site = Site::with(&[]);
        site.shell(&format!("git init -qb main; {GROW}; {script}"));
        site.member(FINANCE).run(CHECK).await.shows("grown").shows("whole").lacks(SECRET);
    }
}

#[tokio::test]
async fn a_link_among_the_objects_is_not_borrowed() {
    let site = Site::with(&[]);
    site.shell(&format!("git init -qb main; {GROW}; yes {SECRET} | head -c 200000 > ../outside"));
    site.shell("ln -sf $PWD/../outside .git/objects/$(git rev-parse HEAD:data | sed 's|..|&/|')");
    site.member("").run(&format!("grep -Rh -m1 {SECRET} .git; echo ran")).await.shows("ran").lacks(SECRET);
}

#[tokio::test]
async fn a_branch_that_brings_back_a_secret_raises_the_history() {
    let site = Site::with(&[("a.txt", "a")]);
    site.shell(&format!("{COMMIT}; echo {SECRET} > .env; git add .env; git commit-tree -m lost $(git write-tree) > ../lost; git reset -q"));
    let mut member = site.member("");
    member.run(DUMP).await.shows("first").lacks(SECRET);
    site.shell("git branch found $(cat ../lost)");
    member.run(DUMP).await.lacks(SECRET);
}

#[tokio::test]
async fn borrowed_files_are_read_only_and_outlast_what_the_user_does_meanwhile() {
    let site = Site::with(&[]);
    site.shell(&format!("git init -qb main; {GROW}; git gc -q; {GROW}"));
    let mut member = site.member("");
    let write = "for f in $(find .git/objects -type f); do chmod +w $f || echo >> $f || rm -f $f || ln $f x || continue; exit 1; done";
    member.run(&format!("{write}; ! touch .git/objects/pack/new")).await.shows("Read-only");
    let script = format!("touch started; until test -e go; do sleep 0.01; done; {CHECK}");
    let user = async {
        until(|| site.has("started")).await;
        site.shell(&format!("echo {SECRET} > .env; git add .env; git reset -q; git gc -q; touch go"));
    };
    tokio::join!(member.run(&script), user).0.shows("whole").lacks(SECRET);
    member.run(CHECK).await.shows("grown").shows("whole").lacks(SECRET);
    assert!(!site.has_copied_history());
}

#[tokio::test]
async fn diff_shows_the_new_files_that_were_last_named() {
    let site = Site::with(&[("a.txt", "old\n"), (".gitignore", "*.log\n")]);
    site.shell(&format!("{COMMIT}; {GROW}"));
    let mut member = site.untracked_member();
    member
        .run("echo new > a.txt; echo one > b.log; mkdir d; echo two > d/c; chmod +x d/c; ln -s a.txt link")
        .await
        .done();
    member.show_as_new(&["b.log", "d/c", "link"]).await;
    let diff = member.run(&format!("git diff; {CHECK}")).await.shows("-old\n+new").shows("+one").shows("+two");
    diff.shows("new file mode 100755").shows("new file mode 120000").shows("whole").lacks("team.toml");

    member.show_as_new(&["d/c"]).await;
    let state = "git status --short -uno; stat -c %i.%z .git/index";
    let before = member.run(state).await.shows(" M a.txt\n A d/c\n").lacks("link").done();
    member.show_as_new(&["d/c"]).await;
    assert_eq!(member.run(state).await.done(), before);
    site.shell("rm d/c");
    member.show_as_new(&["d/c"]).await;
    member.run(state).await.shows(" M a.txt\n").lacks("d/c");
    site.shell("test \"$(git status --short -uno)\" = ' M a.txt'");
}

#[tokio::test]
async fn odd_names_are_shown_as_new_and_what_git_would_not_add_is_skipped() {
    let site = Site::with(&[("../module/m.txt", "m"), ("a.txt", "a"), ("was-file", "a"), ("was-folder/a", "a")]);
    site.shell(&format!(
        "(cd ../module; {COMMIT}); git init -q; git -c protocol.file.allow=always submodule -q add ../module"
    ));
    site.shell(&format!("{COMMIT}; rm -r was-* module/.git; git init -q nested; ln -s ../module linked"));
    site.shell("git config filter.f.clean 'touch ../filtered'; echo '* filter=f' > .gitattributes");
    let odd = [&b"-n"[..], b":(top)x", b"*", b"line\nbreak", b"caf\xe9", b"a \"b\"/c\\"]
        .map(|name| Path::new(OsStr::from_bytes(name)));
    let present = ["a.txt", "module/new", "nested/new", "was-file/new", "was-folder", ".GIT/new"];
    present.iter().for_each(|path| site.write(path, "a"));
    site.shell("mkdir 'a \"b\"'");
    odd.iter().for_each(|path| fs::write(site.work.join(path), "a").unwrap());
    let others = ["gone", "linked/m.txt", "../module/m.txt", ".git/config", "nested", ""];
    let mut member = site.untracked_member();
    member.run("true").await.done();
    member.show_as_new(&[&odd[..], &present.map(Path::new), &others.map(Path::new)].concat()).await;
    let counts = "echo $(git diff --no-renames --name-only --diff-filter=A | wc -l) new, \
        $(git diff --cached --name-only | wc -l) staged";
    member.run(counts).await.shows("6 new, 0 staged");
    assert!(!site.has("../filtered"));
}

#[tokio::test]
async fn new_files_are_shown_in_a_subfolder_and_in_an_empty_repository() {
    for setup in ["git init -q", COMMIT] {
        let site = Site::with(&[("part/a.txt", "a")]);
        site.shell(setup);
        let mut member = site.member("workspace = 'part'");
        member.run("echo fresh > b.txt").await.done();
        member.show_as_new(&["b.txt"]).await;
        member.run("git diff").await.shows("b/part/b.txt").shows("+fresh");
    }
}

#[tokio::test]
async fn the_view_works_where_the_workspace_has_another_path() {
    let site = Site::with(&[("a.txt", "old\n")]);
    site.shell(&format!("{COMMIT}; {GROW}; echo new > a.txt"));
    let mut member = site.member("");
    member.run("cat .git/config").await.lacks(site.work.to_str().unwrap());
    if sandbox::CAN_REPLACE {
        let (settings, elsewhere) = (&member.toolbox.setup.spec.sandbox, site.root.join("elsewhere"));
        fs::create_dir(&elsewhere).unwrap();
        let mut plan =
            Plan::for_machine(settings, &site.environment(), &elsewhere, &[], &site.state.join("other")).unwrap();
        plan.places.insert(elsewhere.clone(), Place::Replaced { by: site.work.clone(), writable: true });
        let view = member.view().await;
        view.mount_at(&mut plan, &elsewhere.join(".git"));
        let command = plan.confine(&format!("git diff; {CHECK}")).unwrap();
        let output = sandbox::run(
            command,
            Duration::from_secs(30),
            sandbox::Limits::new(&settings.limits, [&site.work]),
            Stop::default().asked(),
        )
        .await
        .unwrap()
        .output;
        assert!(output.to_string().contains("-old\n+new") && output.to_string().contains("whole"), "{output}");
    }
}

#[tokio::test]
async fn git_diff_shows_the_teams_new_files_to_those_who_may_read_them() {
    let site = Site::with(&[(".gitignore", "*.log\n"), ("finance/.keep", "")]);
    site.shell(&format!("{COMMIT}; echo mine > draft.txt"));
    let mut high = site.member(FINANCE);
    let mut low = high.teammate(Level::Public);
    low.run("echo fresh > new.txt; echo noise > a.log").await.done();
    high.write("finance/merger.txt", SECRET).await.done();
    low.run(&format!("git diff; {DUMP}")).await.shows("+fresh").lacks("+noise").lacks("+mine").lacks("merger");
    high.run("git diff").await.shows("+fresh").shows(SECRET);
}
