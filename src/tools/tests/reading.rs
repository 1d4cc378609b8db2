use super::*;
use crate::classification::Labelled;

#[tokio::test]
async fn a_file_is_read_in_pages_whatever_its_form() {
    let site = Site::with(&[("plain.txt", "\u{feff}one\r\ntwo\r\nthree\r\n"), ("empty", "")]);
    site.write("wide.txt", b"\xff\xfeh\0\xe9\0");
    site.write("latin.txt", b"caf\xe9");
    let mut member = site.member("");
    assert_eq!(member.read("plain.txt").await.done(), "one\ntwo\nthree\n");
    let page = member.call("read_file", json!({"path": "plain.txt", "offset": "2", "limit": 1})).await;
    assert_eq!(page.done(), "two\n\n[Lines 2-2. For more, read again with offset 3.]");
    assert_eq!(member.read("wide.txt").await.done(), "hé");
    member.read("latin.txt").await.shows("not UTF-8");
    member.read("empty").await.shows("empty");
    member.read("gone").await.fails("does not exist");
    member.call("read_file", json!({})).await.fails("`path` is missing");
}

#[tokio::test]
async fn a_search_that_finds_nothing_says_what_it_could_not_have_found() {
    let site = Site::with(&[("unmarked.txt", "o\0t\0t\0e\0r\0"), ("decomposed.txt", "cafe\u{301}")]);
    site.write("latin.txt", b"caf\xe9");
    site.write("marked.txt", b"\xff\xfee\0e\0l\0");
    let mut member = site.member("");
    member.grep("otter").await.shows("no byte order mark: 1.");
    member.grep("café").await.shows("Try a wildcard");
    assert_eq!(member.grep("caf.*").await.done().lines().count(), 2);
    assert_eq!(member.grep("eel").await.done(), "marked.txt:1: eel");
}

#[tokio::test]
async fn a_huge_file_a_pipe_and_a_link_loop_get_an_answer() {
    let site = Site::with(&[("huge", &"needle\n".repeat(20_000))]);
    fs::File::options().append(true).open(site.work.join("huge")).unwrap().set_len(10 << 30).unwrap();
    site.shell("mkfifo pipe; ln -s b a; ln -s a b");
    let mut member = site.member("");
    member.read("huge").await.shows("read again with offset");
    member.edit("huge", "needle", "pin").await.refused("too large to back up");
    fs::File::create(site.work.join("large")).unwrap().set_len(17 << 20).unwrap();
    member.edit("large", "needle", "pin").await.fails("16 MiB");
    member.read("pipe").await.fails("not an ordinary file");
    member.write("pipe", "x").await.fails("not an ordinary file");
    member.read("a").await.fails("loop");
    member.write("a/b", "x").await.fails("loop");
    member.grep("needle").await.shows("There are more");
    member.run("true").await.done();
}

#[tokio::test]
async fn an_input_is_read_and_searched_at_its_level() {
    let site = Site::with(&[]);
    let mut spec = site.spec("");
    spec.inputs.insert("diff".into(), Labelled::new(Level::Internal, "-old\n+new\n".into()));
    let mut member = Member::of(Arc::new(site.toolbox(spec)), Level::Internal);
    member.teammate(Level::Public).read("input:diff").await.refused("INTERNAL");
    member.read("input:dif").await.fails("input:diff");
    member.call("search_files", json!({"pattern": "new", "path": "input:diff"})).await.shows("input:diff:2: +new");
    assert_eq!(member.subject.taint(), Level::Internal);
    member.write("input:diff", "x").await.fails("only be read");
}

#[tokio::test]
async fn passing_over_a_higher_path_shows_nothing_of_it_and_naming_it_taints() {
    let site = Site::with(&[("finance/merger.txt", SECRET), ("open.txt", "margin-0"), ("skipped.log", "margin-1")]);
    site.shell("echo '*.log' > .gitignore; ln finance/merger.txt hard.txt; ln -s finance/merger.txt soft.txt");
    let mut member = site.member(FINANCE);
    member.grep("margin").await.shows("open.txt:1: margin-0").shows("CONFIDENTIAL").lacks(SECRET).lacks("margin-1");
    member.call("search_files", json!({"pattern": "*.txt"})).await.shows("open.txt").lacks("merger");
    member.call("list_directory", json!({"path": "."})).await.shows("finance/ [CONFIDENTIAL]");
    assert_eq!(member.subject.taint(), Level::Public);
    for path in ["hard.txt", "soft.txt", "FINANCE/gone", "x/../finance/merger.txt"] {
        member.teammate(Level::Internal).read(path).await.refused("above your ceiling");
    }
    member.call("list_directory", json!({"path": "finance"})).await.shows("merger.txt");
    assert_eq!(member.subject.taint(), Level::Confidential);
    member.grep("margin").await.shows(SECRET);
}

#[tokio::test]
async fn the_usual_secrets_are_restricted_and_their_lookalikes_are_not() {
    let key = "-----BEGIN PRIVATE KEY-----";
    let secrets = [
        (".env", "A=1"),
        ("a/.ENV.local", "A=1"),
        ("a.pem", key),
        (".npmrc", "_authToken=1"),
        (".ssh/node_modules/a", "a"),
    ];
    let lookalikes = [
        (".env.example", "A="),
        ("ca.pem", "-----BEGIN CERTIFICATE-----"),
        ("a/.npmrc", "_authToken=${TOKEN}"),
        ("src/credentials.rs", "password = 1"),
        ("node_modules/a/.env", "A=1"),
        ("tests/committed.pem", key),
    ];
    let site = Site::with(&lookalikes);
    site.shell("git init -q; git add tests; git commit -qm one");
    let secrets = [&secrets[..], &[("tests/untracked.pem", key)]].concat();
    secrets.iter().for_each(|(path, content)| site.write(path, content));
    let mut member = site.member("");
    for (path, _) in secrets {
        member.read(path).await.refused("RESTRICTED");
    }
    for (path, content) in lookalikes {
        member.read(path).await.shows(content);
    }
    site.member("classification.PUBLIC = ['.env']").read(".env").await.shows("A=1");
}

#[tokio::test]
async fn a_state_folder_inside_the_workspace_is_no_part_of_it() {
    let mut site = Site::with(&[("deep/state/state.db", SECRET)]);
    site.state = site.work.join("deep/state");
    let mut member = site.member("");
    member.read("deep/state/state.db").await.refused("outside");
    member.write("deep/state/new", "x").await.refused("outside");
    member.grep("margin").await.lacks(SECRET);
    member.call("list_directory", json!({"path": "deep"})).await.lacks("state");
    member.run("cat deep/state/state.db; mv deep moved; cat moved/state/state.db").await.lacks(SECRET);
    assert!(site.has("deep/state/state.db"));
}

#[tokio::test]
async fn a_search_gives_the_first_results_in_order_however_its_threads_run() {
    let (site, mut random, mut paths) = (Site::with(&[]), fastrand::Rng::with_seed(1), Vec::new());
    for number in 0..600 {
        let folders: Vec<_> = (0..random.usize(..4)).map(|_| format!("{}/", random.char('a'..='d'))).collect();
        paths.push((folders, format!("{number}.txt")));
    }
    // A folder's own files come before its subfolders.
    paths.sort();
    let paths: Vec<_> = paths.iter().map(|(folders, name)| folders.concat() + name).collect();
    paths.iter().for_each(|path| site.write(path, b"otter"));
    let expected: String = paths[..200].iter().map(|path| format!("{path}:1: otter\n")).collect();
    let mut member = site.member("");
    for _ in 0..5 {
        assert_eq!(member.grep("otter").await.done().split_once("[There are more").unwrap().0, expected);
    }
}
