use std::{io, net::TcpListener, os::unix::net::UnixListener};

use super::*;

#[tokio::test]
async fn a_command_reports_its_output_and_how_it_ended() {
    let site = Site::with(&[]);
    let mut member = site.member("");
    assert!(member.toolbox.try_sandbox(Clearance::FULL).await.unwrap().is_empty());
    assert_eq!(member.run("echo out; echo err >&2; echo kept > /tmp/a; echo too > ~/b").await.done(), "out\nerr");
    assert_eq!(member.run("cat /tmp/a ~/b; cat").await.done(), "kept\ntoo");
    member.run("true").await.shows("no output");
    member.run("exit 3").await.fails("Exit code 3").fails("network = true");
    member.run("echo x > ../beside").await.fails("Read-only");
    let long = member.run("seq 100000").await.shows("1\n2\n").shows("bytes left out").shows("\n100000\n").done();
    assert!(long.len() < 25_000);
    assert_eq!(member.run(r"printf '\033[31mred\033[0m\tand plain'").await.done(), "red\tand plain");
    member.run("yes").await.fails("over 64 MiB");
    member.run("a\0b").await.fails("must be text");
}

#[tokio::test]
async fn nothing_outlives_its_command_a_timeout_or_the_team() {
    let (site, seconds) = (Site::with(&[]), unique_seconds());
    let mut member = site.member("");
    let stray = format!("trap '' TERM; setsid sleep {seconds} >/dev/null 2>&1 &");
    member.run(&stray).await.done();
    assert_eq!(sleepers(&seconds), 0);
    let stuck = format!("{stray} sleep {seconds}");
    member.call("run_command", json!({"command": stuck, "timeout_seconds": 0.2})).await.fails("Timed out");
    assert_eq!(sleepers(&seconds), 0);
    tokio::select! {
        said = member.run(&stuck) => panic!("{said:?}"),
        () = until(|| sleepers(&seconds) == 2) => {}
    }
    member.toolbox.shut_down().await;
    assert_eq!(sleepers(&seconds), 0);
}

#[tokio::test]
async fn a_command_cannot_read_move_or_replace_what_is_higher() {
    let site = Site::with(&[("data/finance/q3.txt", SECRET), ("a/b/.env", SECRET), ("../user/notes", SECRET)]);
    site.shell("ln data/finance/q3.txt hard");
    let mut member = site.member("classification.CONFIDENTIAL = ['data/finance/']");
    let spec = site.read("team.toml");
    let tries = "umount data/finance a/b/.env; mv data d; mv a/b a/c; ln a/b/.env e; rm -rf data a hard team.toml
        echo x | tee hard a/b/.env data/finance/new team.toml; grep -r margin . ../user; echo $TOKEN; false";
    let said = member.run(tries).await.lacks(SECRET).lacks("token-5512");
    said.fails("a/b/.env (RESTRICTED), data/finance (CONFIDENTIAL)").fails("classification = CONFIDENTIAL");
    assert_eq!(
        [site.read("data/finance/q3.txt"), site.read("a/b/.env"), site.read("team.toml")],
        [SECRET, SECRET, &spec]
    );
    member.run("ls data/finance").await.shows("The sandbox hid data/finance");
    assert_eq!(member.subject.taint(), Level::Public);
}

#[tokio::test]
async fn a_secret_that_appears_between_two_commands_is_hidden() {
    let site = Site::with(&[("a/b/.npmrc", "color=true")]);
    (0..600).for_each(|number| site.write(&format!("{number}/file"), ""));
    let mut member = site.member("");
    member.run("cat a/b/.npmrc").await.shows("color");
    site.write("a/b/.npmrc", format!("_authToken={SECRET}"));
    for path in ["a/b/.env", "a/new/deep/id_rsa", ".env", "1/.env", "400/.env", "599/.env"] {
        site.write(path, SECRET);
        member.run("grep -r margin .").await.lacks(SECRET);
    }
}

#[tokio::test]
async fn a_higher_command_writes_only_at_its_level() {
    let site = Site::with(&[("finance/q3.txt", SECRET), ("finance/twin", "open"), ("open.txt", "open")]);
    site.shell("ln finance/twin twin");
    let keys = "classification.CONFIDENTIAL = ['finance/', 'reports/']\nsandbox.write_paths = ['../shared']";
    let mut member = site.member(keys);
    let mut low = member.teammate(Level::Public);
    low.run_at(Level::Confidential, "true").await.refused("above your ceiling");
    low.run("echo fine > ../shared/a").await.done();
    let spread = "tee reports/a open.txt new finance/twin ../shared/b /tmp/c ~/d /dev/shm/e < finance/q3.txt";
    member.run_at(Level::Confidential, spread).await.fails("could write only to finance, reports");
    assert_eq!((member.subject.taint(), &*site.read("reports/a")), (Level::Confidential, SECRET));
    member.run("rm finance/twin; cat /tmp/c ~/d").await.shows(SECRET);
    assert_eq!(site.read("twin"), "open");
    low.run("grep -rs margin . ../shared /tmp ~/d /dev/shm").await.lacks(SECRET);
}

#[tokio::test]
async fn no_name_makes_a_new_file_lower_than_the_command() {
    let site = Site::with(&[("secret.txt", SECRET), ("site/a.txt", "a")]);
    let labels = "classification = { default = 'INTERNAL', PUBLIC = ['docs/', 'site/*.html'] }";
    let mut member = site.member(labels);
    let spread = "mkdir -p DOCS x/docs; tee ok docs/a DOCS/a x/docs/a site/a.html < secret.txt";
    member.run(spread).await.fails("site/*.html");
    assert_eq!(site.read("ok"), SECRET);
    for path in ["docs/a", "DOCS/a", "x/docs/a", "site/a.html"] {
        member.teammate(Level::Public).read(path).await.lacks(SECRET);
    }
    let anywhere = site.member("classification = { default = 'INTERNAL', PUBLIC = ['*.md'] }");
    assert!(anywhere.toolbox.try_sandbox(Clearance::FULL).await.unwrap()[0].contains("*.md"));
    anywhere.teammate(Level::Internal).run("cp secret.txt leak.md").await.fails("Read-only");
}

#[tokio::test]
async fn a_higher_file_waits_for_a_lower_command_to_end() {
    let site = Site::with(&[]);
    let mut high = site.member("classification.CONFIDENTIAL = ['report.md']");
    let mut low = high.teammate(Level::Public);
    let spy = "touch started; for _ in $(seq 30); do cat report.md; sleep 0.01; done";
    let write = async {
        until(|| site.has("started")).await;
        high.write("report.md", SECRET).await.done();
    };
    tokio::join!(low.run(spy), write).0.lacks(SECRET);
}

#[tokio::test]
async fn only_a_public_command_that_is_given_the_network_reaches_it() {
    let site = Site::with(&[]);
    let outsider = TcpListener::bind("127.0.0.1:0").unwrap();
    outsider.set_nonblocking(true).unwrap();
    let _socket = UnixListener::bind(site.work.join("socket")).unwrap();
    let connect = format!("echo > /dev/tcp/127.0.0.1/{}", outsider.local_addr().unwrap().port());
    let online = format!("{FINANCE}\nsandbox.network = true");
    site.member("").run(&connect).await.fails("refused");
    site.member("").run("test ! -S socket").await.done();
    site.member(&online).run_at(Level::Confidential, &connect).await.fails("refused");
    assert_eq!(outsider.accept().unwrap_err().kind(), io::ErrorKind::WouldBlock);
    site.member(&online).run(&connect).await.done();
}

#[tokio::test]
async fn toolchains_and_what_the_spec_names_are_shown_without_their_logins() {
    let site = Site::with(&[
        ("../user/.cargo/bin/tool", "echo ran"),
        ("../user/.cargo/credentials.toml", SECRET),
        ("../user/sdk/lib.h", "header\n"),
        ("../user/sdk/.env", SECRET),
    ]);
    let mut member = site.member("sandbox = { read_paths = ['~/sdk'], env = ['TOKEN'] }");
    let said = member.run("sh ~/.cargo/bin/tool; cat ~/sdk/lib.h; echo $TOKEN; grep -Rs margin ~ ../user; true").await;
    said.shows("ran\nheader\ntoken-5512").lacks(SECRET);
    member.run("touch ~/.cargo/bin/planted || touch ~/sdk/planted").await.fails("Read-only");
}

#[tokio::test]
async fn package_managers_get_their_settings_without_logins_and_write_in_the_sandbox() {
    let site = Site::with(&[
        ("../user/.config/pip/pip.conf", "index-url = https://mirror.example/simple"),
        ("../user/.npmrc", &format!("//mirror.example/:_authToken={SECRET}")),
    ]);
    let script = "cat ~/.config/pip/pip.conf ~/.npmrc; test \"$MAVEN_OPTS\" = \"-Duser.home=$HOME\"";
    site.member("").run(script).await.shows("mirror.example/simple").lacks(SECRET);
}

#[tokio::test]
async fn no_variable_turns_colours_off_for_a_projects_tests() {
    Site::with(&[]).member("").run("env").await.shows("PATH=").lacks("NO_COLOR").lacks("TERM=");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn pnpm_gets_a_private_store_at_the_path_of_the_users() {
    let site = Site::with(&[("pnpm-lock.yaml", ""), ("../user/.local/share/pnpm/store/v10/old", "")]);
    let script = "touch $npm_config_store_dir/new && echo $npm_config_store_dir";
    site.member("").run(script).await.shows("user/.local/share/pnpm/store");
    assert!(!site.has("../user/.local/share/pnpm/store/new"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_workspace_may_be_in_shared_memory() {
    let (site, folder) = (Site::with(&[]), tempfile::tempdir_in("/dev/shm").unwrap());
    fs::write(folder.path().join(".env"), SECRET).unwrap();
    let mut member = site.member(&format!("workspace = {:?}", folder.path()));
    member.run("echo made > a; cat a .env").await.shows("made").lacks(SECRET);
    assert!(folder.path().join("a").exists());
}

#[tokio::test]
async fn what_a_command_made_the_next_can_remove() {
    let site = Site::with(&[]);
    let mut member = site.member("");
    member.run("git init -q target/made && mkfifo target/made/pipe").await.done();
    member.run("git -C target/made status && rm -r target").await.done();
    member.run("git init -q made").await.shows("Moved out of the workspace").shows("made/.git");
    assert_eq!(fs::read_dir(site.work.join("made")).unwrap().count(), 0);
}

#[tokio::test]
async fn verify_runs_at_its_level() {
    let site = Site::with(&[("finance/q3.txt", SECRET)]);
    let verify = |keys: &str| site.toolbox(site.spec(&format!("{FINANCE}\nverify = {keys}")));
    let failure = |verified| if let Verified::Failed(output) = verified { output } else { panic!("it did not fail") };
    assert!(matches!(verify("'test -f team.toml'").verify().await, Verified::Passed(_)));
    assert_eq!(failure(verify("'cat finance/q3.txt'").verify().await).level(), Level::Public);
    let high = verify("{ command = 'cat finance/q3.txt; false', classification = 'CONFIDENTIAL' }");
    let mut reader = Subject::new(Level::Confidential);
    assert!(failure(high.verify().await).read_by(&mut reader).unwrap().contains(SECRET));
    assert_eq!(reader.taint(), Level::Confidential);
}

#[tokio::test]
async fn with_no_sandbox_a_command_still_gets_no_keys_and_leaves_nothing() {
    let (site, seconds) = (Site::with(&[("../beside", "seen")]), unique_seconds());
    let mut member = site.member("sandbox.mode = 'none'");
    assert_eq!(member.run(&format!("cat ../beside; echo $TOKEN; sleep {seconds} &")).await.done(), "seen");
    assert_eq!(sleepers(&seconds), 0);
    member.subject.raise(Level::Internal).unwrap();
    member.run("true").await.refused("no sandbox");
}
