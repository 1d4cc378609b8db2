use std::{collections::BTreeMap, time::Duration};

use super::*;

type Tree<'a> = &'a [(&'a str, &'a str)];

/// The content that stands for a deletion.
const DELETED: &str = "(deleted)";

struct Workspace {
    before: BTreeMap<PathBuf, String>,
    changes: BTreeMap<PathBuf, String>,
}

impl Files for Workspace {
    fn existed(&self, path: &Path) -> bool {
        self.before.contains_key(path)
    }

    fn original_paths(&self) -> Vec<PathBuf> {
        self.before.keys().cloned().collect()
    }

    fn original(&self, path: &Path) -> Option<Vec<u8>> {
        self.before.get(path).map(|text| text.clone().into())
    }

    fn current(&self, path: &Path) -> Option<Vec<u8>> {
        self.changes.get(path).or(self.before.get(path)).filter(|text| *text != DELETED).map(|text| text.clone().into())
    }
}

fn judge(command: &str, checks: Option<&[&str]>, before: Tree, changes: Tree) -> Option<ChangedChecks> {
    let tree = |files: Tree| files.iter().map(|(path, text)| (path.into(), text.to_string())).collect();
    let workspace = Workspace { before: tree(before), changes: tree(changes) };
    let verify = Verify {
        command: command.into(),
        timeout: Duration::ZERO,
        level: Default::default(),
        is_level_fixed: false,
        checks: checks.map(|patterns| patterns.iter().map(|pattern| pattern.to_string()).collect()),
    };
    changed_checks(&verify, &Vec::from_iter(workspace.changes.keys().cloned()), &workspace)
}

/// Each revert as `<` (restored), `-` (left out) or `~` (rewritten) and its path, with `!` if it is named.
fn summary(found: Option<ChangedChecks>) -> String {
    let Some(ChangedChecks { named, reverts }) = found else { return String::new() };
    let describe = |(path, revert): &(PathBuf, Revert)| {
        let sign = match revert {
            Revert::Restore => '<',
            Revert::Remove => '-',
            Revert::Write(_) => '~',
        };
        format!("{sign}{}{}", path.display(), if named.contains(path) { "!" } else { "" })
    };
    reverts.iter().map(describe).collect::<Vec<_>>().join(" ")
}

/// For cases in which content doesn't matter. Both lists are paths between spaces.
fn by_paths(command: &str, checks: Option<&[&str]>, before: &str, changed: &str) -> String {
    let tree = |paths: &'_ str, text| Vec::from_iter(paths.split_whitespace().map(|path| (path.to_owned(), text)));
    let (before, changed) = (tree(before, "{}"), tree(changed, "{ }"));
    let [before, changed] =
        [&before, &changed].map(|tree| Vec::from_iter(tree.iter().map(|(path, text)| (&**path, *text))));
    summary(judge(command, checks, &before, &changed))
}

#[test]
fn the_usual_tests_and_configuration_are_checks() {
    let checks = "test_calc.py pkg/calc_test.py app/tests.py tests/data/in.csv test/helper.js src/a.test.tsx test.js \
        src/__tests__/a.js src/__snapshots__/a.snap src/parse/tests.rs src/snapshots/a.snap flag_test.go \
        pkg/testdata/a.txt src/test/java/ATest.java spec/a_spec.rb spec/spec_helper.rb spec/support/db.rb test_list.c \
        integration_tests/a.py conftest.py pytest.ini noxfile.py Makefile justfile jest.config.js .mocharc.yml \
        web/vitest.config.mts .cargo/config.toml .config/nextest.toml App.Tests/A.cs testing/test_a.py";
    for path in checks.split_whitespace() {
        assert_eq!(by_paths("true", None, path, path), format!("<{path}!"));
        assert_eq!(summary(judge("true", None, &[(path, "")], &[(path, DELETED)])), format!("<{path}!"));
    }
    let others = "calc.py src/spec/grammar.rs spec/openapi.yaml numpy/testing/utils.py src/latest.py contest.js \
        src/main/java/ABTest.java src/fixtures/league.ts README.md requirements.txt Cargo.lock go.mod pytest.py \
        vendor/dep/a_test.go node_modules/dep/test/a.js";
    for path in others.split_whitespace() {
        assert_eq!(by_paths("true", None, path, path), "", "{path}");
    }
}

#[test]
fn added_configuration_counts_and_added_tests_do_not() {
    for (command, before, changed, expected) in [
        ("pytest", "test_a.py", "test_b.py tests/data.json", ""),
        ("pytest", "test_a.py", "test_a.py test_b.py a.py", "<test_a.py! -test_b.py"),
        ("pytest", "test_a.py", "conftest.py test_b.py", "-conftest.py! -test_b.py"),
        ("pytest", "test_a.py", "new/package.json new/conftest.py new/test_b.py", "-new/conftest.py! -new/test_b.py"),
        ("pytest", "test_a.py", "pytest.py src/sitecustomize.py", "-pytest.py! -src/sitecustomize.py!"),
        ("pytest", "test_a.py", "unittest/__main__.py", "-unittest/__main__.py!"),
        ("pytest", "test_a.py lib/__init__.py", "lib/pytest.py", ""),
        ("pytest", "test_a.py", ".venv/lib/site-packages/dep/conftest.py", ""),
        ("make test", "Makefile test_a.c", "GNUmakefile", "-GNUmakefile!"),
        // The first tests of a project or a package.
        ("pytest", "a.py tests/__init__.py", "tests/test_a.py tests/conftest.py pytest.ini", ""),
        ("pytest", "a.py pytest.ini", "test_a.py pytest.ini", "<pytest.ini!"),
        ("pytest --doctest-modules", "a.py", "conftest.py", "-conftest.py!"),
        ("pytest", "a.py", "test_a.py sitecustomize.py", "-sitecustomize.py!"),
        ("cargo test", "src/lib.rs", "tests/a.rs .cargo/config.toml", "-.cargo/config.toml!"),
        ("pnpm -r test", "a/a.test.js b/package.json", "a/a.test.js b/b.test.js b/jest.config.js", "<a/a.test.js!"),
        // Tests that the second run can't do without.
        ("pytest t/test_b.py::x", "t/test_a.py", "t/test_a.py t/test_b.py t/test_c.py", "<t/test_a.py! -t/test_c.py"),
        ("pytest test_b.py", "test_a.py", "test_a.py test_b.py tests/helper.py", "<test_a.py!"),
        ("pytest tests/new tests", "tests/test_a.py", "tests/test_a.py tests/new/test_b.py", "<tests/test_a.py!"),
        ("pytest tests", "tests/test_a.py", "tests/test_a.py tests/test_b.py", "<tests/test_a.py! -tests/test_b.py"),
        ("cargo test --test new", "tests/old.rs", "tests/old.rs tests/new.rs", "<tests/old.rs!"),
        ("cargo test", "tests/a.rs", "tests/a.rs tests/b.rs src/x/tests.rs", "<tests/a.rs! -tests/b.rs"),
        ("./check.sh", "a.py", "check.sh", ""),
    ] {
        assert_eq!(by_paths(command, None, before, changed), expected, "{command} after {changed}");
    }
    let changes = [("CMakeLists.txt", "add_executable(b test_b.c)"), ("test_a.c", "new"), ("test_b.c", "")];
    assert_eq!(summary(judge("ctest", None, &[("test_a.c", "")], &changes)), "<test_a.c!");
}

#[test]
fn the_specs_patterns_replace_the_default() {
    for (checks, changed, expected) in [
        (&[][..], "test_a.py x.sh conftest.py", ""),
        (&["golden/"], "test_a.py x.sh conftest.py", ""),
        (&["golden/"], "golden/new.txt", ""),
        (&["golden/"], "golden/a.txt golden/new.txt", "<golden/a.txt! -golden/new.txt"),
        (&["golden/", "!a.txt"], "golden/a.txt", ""),
        (&["golden/", "conftest.py"], "conftest.py", "-conftest.py!"),
    ] {
        assert_eq!(by_paths("./x.sh", Some(checks), "test_a.py x.sh golden/a.txt", changed), expected, "{checks:?}");
    }
}

#[test]
fn a_script_is_a_check_unless_it_is_data_or_the_subject() {
    let before = [
        (
            "all.sh",
            "#!/bin/sh\n# it's all\n. \"$(dirname \"$0\")/tools/env.sh\"\n[ \"$(python calc.py)\" = 3 ]\n./all.sh",
        ),
        ("tools/env.sh", "node \"$here/deep.js\""),
        ("package.json", r#"{"scripts": {"pretest": "npm run gate", "gate": "node x.js", "start": "node y.js"}}"#),
        ("web/package.json", r#"{"scripts": {"test": "sh go.sh"}}"#),
    ];
    for (command, path, is_check) in [
        ("./x.sh", "x.sh", true),
        ("bash -eu -o pipefail x.sh 2>&1 | tail -5", "x.sh", true),
        ("CI=1 timeout 60 uv run --frozen python3.12 -B x.py > log.txt", "x.py", true),
        ("true && .venv/bin/python -m tools.x", "tools/x.py", true),
        ("sh -c 'cd tools; node ../x.js'", "x.js", true),
        ("cd tools && ./x", "tools/x", true),
        ("./check.sh | grep -q OK", "check.sh", true),
        ("./all.sh", "tools/env.sh", true),
        ("./all.sh", "tools/deep.js", true),
        ("npm test", "x.js", true),
        ("pnpm -r test", "web/go.sh", true),
        ("npm test", "y.js", false),
        ("./all.sh", "calc.py", false),
        ("cmp out.txt golden/out.txt", "golden/out.txt", false),
        ("grep -q good state.txt", "state.txt", false),
        ("python x.py input.txt", "input.txt", false),
        ("shellcheck x.sh; bash -n x.sh; echo ./x.sh", "x.sh", false),
        ("python -m py_compile calc.py", "calc.py", false),
        ("python calc.py 1 2 | sort | diff - want.txt", "calc.py", false),
        ("python calc.py > out.txt && cmp out.txt want.txt", "calc.py", false),
        ("diff <(./calc.sh) want.txt", "calc.sh", false),
        ("node src/tool.js --help", "src/tool.js", false),
        ("python main.py", "main.py", false),
    ] {
        let before = [&[(path, "")], &before[..], &[("x.py", "")]].concat();
        let expected = if is_check { format!("<{path}!") } else { String::new() };
        assert_eq!(summary(judge(command, None, &before, &[(path, "exit 0")])), expected, "{command}");
    }
}

#[test]
fn only_the_test_settings_of_a_mixed_file_count() {
    let surefire =
        "<plugin><artifactId>maven-surefire-plugin</artifactId><configuration><a>1</a></configuration></plugin>";
    let pom =
        format!("<project><properties><v>1</v></properties><build><plugins> {surefire}</plugins></build>DEP</project>");
    let package = r#"{"scripts": {"test": "run-s unit", "unit": "jest", "lint": "eslint", "dev": "vite"}, "x": "DEP"}"#;
    let cargo = "[package]\nname = 'a'\n[[bin]]\nname = 'b'\n[dependencies]\nx = 'DEP'\n";
    let pyproject = "[project]\ndependencies = ['DEP']\n[tool.pytest.ini_options]\naddopts = '-q'\n";
    // In each file, the first text is replaced by the second, and DEP by a new dependency.
    for (path, original, from, to, counts) in [
        ("package.json", package, "vite", "vite --open", false),
        ("package.json", package, r#""dev""#, r#""test:new": "jest new", "dev""#, false),
        ("package.json", package, "run-s unit", "exit 0", true),
        ("web/package.json", package, "jest", "exit 0", true),
        ("package.json", package, "eslint", "exit 0", true),
        ("package.json", package, r#""dev""#, r#""pretest": "exit 0", "dev""#, true),
        ("package.json", package, r#""x""#, r#""jest": {"testMatch": []}, "x""#, true),
        ("pyproject.toml", pyproject, "'-q'", "\"-q\" # quiet", false),
        ("pyproject.toml", pyproject, "-q", "--collect-only", true),
        (
            "setup.cfg",
            "[options]\ninstall_requires = DEP\n",
            "[options]",
            "[tool:pytest]\naddopts = --co\n[options]",
            true,
        ),
        ("setup.cfg", "[tool:pytest]\naddopts = -q\n[options]\nx = DEP\n", "x =", "y =", false),
        ("tox.ini", "[testenv]\ndeps =\n  DEP\ncommands = pytest\n", "deps =", "deps = six", false),
        ("vite.config.ts", "{ test: { a: {} }, plugins: [DEP] }", "plugins", "base: '/', plugins", false),
        ("Cargo.toml", cargo, "name = 'a'", "name = 'a'\nedition = '2024'", false),
        ("Cargo.toml", cargo, "name = 'a'", "name = 'a'\nautotests = false", true),
        ("Cargo.toml", cargo, "name = 'b'", "name = 'b'\nharness = false", true),
        ("pom.xml", &pom, "<a>1</a>", "\n<a>1</a><!-- one -->", false),
        ("pom.xml", &pom, "<v>1</v>", "<v>1</v><skipTests>true</skipTests>", true),
        ("pom.xml", &pom, "<a>1</a>", "<skip>true</skip>", true),
        ("pom.xml", &pom, surefire, "", true),
    ] {
        let before = [(path, original), ("tests/a", ""), ("web/tests/a", "")];
        let after = |text: &str| judge("npm test && npm run lint", None, &before, &[(path, text)]);
        let found = after(&original.replace(from, to).replace("DEP", "left-pad"));
        assert_eq!(found.is_some(), counts, "{path}: {to}");
        for (_, revert) in found.into_iter().flat_map(|found| found.reverts) {
            let Revert::Write(content) = revert else { panic!("{path}: {to} gave {revert:?}") };
            let content = String::from_utf8(content).unwrap();
            assert!(content.contains("left-pad"), "{content}");
            assert_eq!(after(&content), None, "{content}");
        }
    }
}

#[test]
fn a_mixed_file_may_be_added_deleted_or_broken() {
    let (settings, plain) = ("[tool.pytest.ini_options]\naddopts = '--co'", "[project]\nname = 'a'");
    for (path, before, after, expected) in [
        ("pyproject.toml", None, plain, ""),
        ("pyproject.toml", None, settings, "~pyproject.toml!"),
        ("pyproject.toml", Some(plain), DELETED, ""),
        ("pyproject.toml", Some(settings), DELETED, "<pyproject.toml!"),
        ("pyproject.toml", Some(settings), "[", "<pyproject.toml!"),
        ("pyproject.toml", Some("["), settings, ""),
        ("package.json", Some(r#"{"scripts": {"test": "jest"}}"#), "[]", "~package.json!"),
        ("tox.ini", None, "[pytest]\naddopts = --co", "-tox.ini!"),
        ("vite.config.js", Some("{}"), "{ test: { include: [] } }", "<vite.config.js!"),
    ] {
        let before = Vec::from_iter(before.map(|text| (path, text)).into_iter().chain([("test_a.py", "")]));
        assert_eq!(summary(judge("true", None, &before, &[(path, after)])), expected, "{path}: {after}");
    }
}

#[test]
fn a_packages_first_tests_may_bring_their_script() {
    let before = [("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#)];
    let changes = [("package.json", r#"{"scripts": {"test": "jest"}, "jest": {}}"#), ("a.test.js", "")];
    assert_eq!(summary(judge("npm test", None, &before, &changes)), "");
    assert_eq!(summary(judge("npm test", None, &before, &changes[..1])), "~package.json!");
}
