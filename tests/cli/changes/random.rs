//! A member does random things to a random dirty tree, and the daemon is killed at random points.
//! `CHANGE_SEEDS=100..400` tries other seeds.

use std::{
    collections::BTreeMap,
    fs,
    ops::Range,
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::PathBuf,
    thread,
    time::Duration,
};

use bstr::BString;
use fastrand::Rng;

use super::{moves::Author, *};

const REPLIES: usize = 8;
const KILLS: usize = 3;

/// Prints all that a branch can hold of a tree. The user's uncommitted files are left out: a worktree gets copies of
/// the ignored ones, and a clone doesn't. The spec is one of them.
const LISTING: &str = r#"find . -name .git -prune -o ! -type d ! -name expected ! -name .gitignore \
    ! -name team.toml -exec sh -c '
    for path; do
        if [ -L "$path" ]; then
            case $(readlink "$path") in ./*) printf "%s -> %s\n" "$path" "$(readlink "$path")" ;; esac
        elif ! grep -q "un[c]ommitted" "$path"; then
            printf "%s %s %s\n" "$path" "$(test -x "$path" && echo runs)" "$(cksum < "$path")"
        fi
    done' sh {} + | LC_ALL=C sort"#;

/// Each path's kind and mode, and its content or target.
type Tree = BTreeMap<PathBuf, (String, BString)>;

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("CHANGE_SEEDS") else { return 0..3 };
    let (first, end) = seeds.split_once("..").expect("CHANGE_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn undo_restores_every_byte() {
    for seed in seeds() {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let world = dirty_tree(seed % 3 != 0, &mut random);
        add_lead(&world, vec![shell("echo end > end"), disband("Done.")], &mut random);
        world.spec("");
        let before = tree(&world.work);
        run_with_kills(&world, IN_PLACE, &mut random).exits(0);
        world.run(&["undo", "crew"]).exits(0);
        assert_unchanged(&before, &tree(&world.work));
    }
}

#[test]
fn success_in_a_worktree_means_that_a_fresh_clone_passes() {
    for seed in seeds() {
        println!("seed {seed}");
        let mut random = Rng::with_seed(seed);
        let world = dirty_tree(true, &mut random);
        // The lead notes what its tree holds, and `verify` passes only on such a tree. So it must fail while git ignores
        // any of the lead's work. Then the lead ignores nothing, as often as a kill may get in its way.
        let (note, verify) = (format!("{LISTING} > expected"), format!("{LISTING} | diff -a expected -"));
        let ignore_nothing = format!("chmod -R u+rwX ./*; find . -name .gitignore -exec rm {{}} +; {note}");
        let claims = [&note].into_iter().chain([&ignore_nothing; KILLS + 1]);
        add_lead(&world, claims.flat_map(|command| [shell(command), disband("Done.")]).collect(), &mut random);
        world.spec(&toml::toml! { [verify] command = (verify.as_str()) }.to_string());

        let files = || tree(&world.work).into_iter().filter(|(path, _)| !path.starts_with(".git")).collect();
        let before = files();
        let run = run_with_kills(&world, IN_WORKTREE, &mut random);
        assert_eq!(run.code, Some(0), "{run}\n{}", world.events("crew", "refused").join("\n"));
        sh(&world, &format!("git clone -q -b {} . ../clone\ncd ../clone\n{verify}", branch(&world)));
        assert_unchanged(&before, &files());
    }
}

fn dirty_tree(is_repository: bool, random: &mut Rng) -> World {
    let world = folder(&[("README", "Otters.\n")]);
    let mut act = |author, count| world.shell(&moves::script(author, count, random)).run().exits(0);
    act(Author::History, 20);
    if is_repository {
        sh(&world, &format!("git init -q && git add -f . && {COMMIT}"));
    }
    world.write(".gitignore", "*.log\nout/\n");
    act(Author::Uncommitted, 12);
    world
}

/// The lead makes random moves, and then gives these replies.
fn add_lead(world: &World, ending: Vec<Reply>, random: &mut Rng) {
    let replies: Vec<_> = (0..REPLIES).map(|_| moves::reply(random)).chain(ending).collect();
    world.member_with("lead", TOOLS, move |request| replies.get(request.step()).cloned().unwrap_or_else(give_up));
}

/// A kill may come before the first model call, or after the one in which the lead first claims success.
fn run_with_kills(world: &World, args: &[&str], random: &mut Rng) -> Outcome {
    let mut points = [(); KILLS].map(|()| random.usize(..=REPLIES + 2));
    points.sort_unstable();
    let run = world.spawn(args);
    for calls in points {
        until("the model is called", || world.models.calls() >= calls);
        world.run(&["list"]).exits(0);
        // This waits for nothing. It spreads the kills over what follows a call.
        thread::sleep(Duration::from_millis(random.u64(..40)));
        if world.daemon_pid().is_some() {
            world.kill_daemon();
        }
    }
    run.finish()
}

fn tree(top: &Path) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let metadata = path.symlink_metadata().unwrap();
            let content = if metadata.is_dir() {
                folders.push(path.clone());
                Vec::new()
            } else if metadata.is_symlink() {
                path.read_link().unwrap().into_os_string().into_vec()
            } else {
                fs::read(&path).unwrap()
            };
            tree.insert(path.strip_prefix(top).unwrap().into(), (format!("{:o}", metadata.mode()), content.into()));
        }
    }
    tree
}

#[track_caller]
fn assert_unchanged(before: &Tree, after: &Tree) {
    let paths = before.keys().chain(after.keys().filter(|path| !before.contains_key(*path)));
    let sides = paths.map(|path| (path, before.get(path), after.get(path)));
    let differences: Vec<_> = sides.filter(|(_, then, now)| then != now).map(|it| format!("{it:?}")).collect();
    assert!(differences.is_empty(), "each path, as it was, and as it is:\n{}", differences.join("\n"));
}
