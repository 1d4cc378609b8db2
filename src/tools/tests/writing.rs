use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn only_what_was_seen_is_overwritten() {
    let site = Site::with(&[("a.txt", "one\ntwo\nthree\n")]);
    let mut member = site.member("");
    member.write("a.txt", "blind").await.fails("haven't read");
    member.edit("a.txt", "one", "1").await.shows("line 1");
    member.write("a.txt", "still blind").await.fails("haven't read");
    member.call("read_file", json!({"path": "a.txt", "limit": 1})).await.done();
    member.call("read_file", json!({"path": "a.txt", "offset": 3})).await.done();
    member.write("a.txt", "with a gap").await.fails("only part");
    member.call("read_file", json!({"path": "a.txt", "offset": 2})).await.done();
    member.edit("a.txt", "two", "2").await.done();
    member.write("./a.txt", "informed").await.done();
    member.write("a.txt", "again").await.done();
    site.write("a.txt", "the user's");
    member.write("a.txt", "stale").await.fails("changed since");
    assert_eq!(site.read("a.txt"), "the user's");
}

#[tokio::test]
async fn of_two_writers_at_once_one_is_told() {
    let site = Site::with(&[]);
    let mut one = site.member("");
    let mut other = one.teammate(Level::Public);
    let (first, second) = tokio::join!(one.write("new/ä b.txt", "one"), other.write("new/ä b.txt", "other"));
    assert_ne!(first.0, second.0);
    assert_eq!(site.read("new/ä b.txt"), if first.0 == Verdict::Done { "one" } else { "other" });
    assert_eq!(fs::read_dir(site.work.join("new")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_change_keeps_mode_encoding_and_line_ends() {
    let forms: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    let site = Site::with(&[]);
    let (mut member, path) = (site.member(""), site.work.join("a"));
    for form in forms {
        site.write("a", form("é\ntwo\nthree\n"));
        site.shell("chmod 751 a");
        member.edit("a", "\ntwo\n", "\n2\n🦦\n").await.done();
        assert_eq!(fs::read(&path).unwrap(), form("é\n2\n🦦\nthree\n"));
        member.read("a").await.done();
        member.write("a", "new\ntext\n").await.done();
        assert_eq!(fs::read(&path).unwrap(), form("new\ntext\n"));
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o751);
    }
    site.write("a", b"caf\xe9\r\nmixed\nends\n");
    member.edit("a", "mixed", "é").await.fails("not UTF-8");
    member.edit("a", "ends", "tails").await.done();
    assert_eq!(fs::read(&path).unwrap(), b"caf\xe9\r\nmixed\ntails\n");
}

#[tokio::test]
async fn an_edit_needs_exactly_one_match() {
    let site = Site::with(&[("a", "aaa b"), ("binary", "a\0")]);
    let mut member = site.member("");
    member.edit("a", "aa", "x").await.fails("2 times");
    member.edit("a", "c", "x").await.fails("not in it");
    member.edit("a", "", "x").await.fails("empty");
    member.edit("binary", "a", "x").await.fails("binary");
    member.edit("gone/a", "a", "x").await.fails("write_file");
    assert!(site.read("a") == "aaa b" && !site.has("gone"));
}

#[tokio::test]
async fn nothing_writes_outside_or_to_the_spec_or_git() {
    let site = Site::with(&[("real.txt", "old")]);
    site.shell("git init -q; ln -s .. up; ln -s ../new dangling; ln -s team.toml alias; ln -s real.txt link");
    let mut member = site.member("");
    for path in ["../new", "up/new", "dangling", "team.toml", "alias", ".git/hooks/x", "a/.GIT/config", ".git"] {
        member.write(path, "x").await.refused(path);
    }
    assert!(!site.has("../new"));
    member.edit("link", "old", "new").await.done();
    assert!(site.read("real.txt") == "new" && site.work.join("link").is_symlink());
}

#[tokio::test]
async fn a_tainted_member_writes_neither_content_nor_names_down() {
    let site = Site::with(&[("finance/q3.txt", SECRET), ("open.txt", "open"), ("old.memo", "old")]);
    let mut member = site.member("classification.CONFIDENTIAL = ['finance/', 'out/report.md', '*.memo']");
    let mut writer_up = member.teammate(Level::Confidential);
    member.teammate(Level::Internal).write("finance/new", "x").await.refused("unlabelled paths");
    writer_up.write("finance/new", "x").await.done();
    assert_eq!(writer_up.subject.taint(), Level::Confidential);

    member.read("finance/q3.txt").await.done();
    member.edit("open.txt", "open", SECRET).await.refused("You may write to: finance/, out/report.md");
    for path in ["leak.txt", "named-for-the-secret.memo", "named-for-the-secret/finance/a"] {
        member.write(path, SECRET).await.refused("CONFIDENTIAL");
    }
    member.edit("old.memo", "old", SECRET).await.done();
    member.write("finance/a/b.txt", SECRET).await.done();
    member.write("out/report.md", SECRET).await.done();
}

#[tokio::test]
async fn a_member_can_write_a_fixture_but_no_secret() {
    let site = Site::with(&[]);
    let mut member = site.member("");
    member.write(".env", "A=1").await.refused(".env.example");
    member.write("tests/.env", "A=1").await.done();
    member.edit("tests/.env", "1", "2").await.done();
    member.run("cat tests/.env").await.shows("A=2");
    assert_eq!(member.subject.taint(), Level::Public);
}

#[tokio::test]
async fn a_change_never_lowers_what_is_in_a_file() {
    let site = Site::with(&[("finance/q3.txt", SECRET), (".npmrc", &format!("_authToken={SECRET}"))]);
    site.shell("ln finance/q3.txt twin");
    let member = site.member(FINANCE);
    for (path, old) in [("twin", "margin"), ("finance/q3.txt", "margin"), (".npmrc", "_authToken")] {
        member.teammate(Level::Restricted).edit(path, old, "a").await.refused("in a PUBLIC file");
    }
    member.teammate(Level::Public).grep("8841").await.lacks("-8841");
}
