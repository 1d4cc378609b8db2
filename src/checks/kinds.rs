//! What a file is to `verify`, by its path.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{Files, calls::Calls, file_name, file_stem, folder_of, settings::Format};

/// Files that hold tests, wherever they are.
const TEST_FILES: &[&str] = &[
    "test_*.{py,rb,c,cc,cpp,sh,lua}",
    "test-*.{c,cc,cpp,sh,js,mjs,cjs}",
    "{test,tests}.{py,rs,c,cc,cpp,sh,js,mjs,cjs,ts}",
    "*_{test,tests,unittest}.{py,rs,go,rb,c,cc,cpp,sh,js,mjs,cjs,ts,exs,dart,zig}",
    "*.{test,spec,test-d,cy,e2e,e2e-spec}.{js,jsx,mjs,cjs,ts,tsx,mts,cts}",
    "*_spec.{rb,lua}",
    "**/spec/**/*{Spec,_spec}.{js,mjs,ts}",
    "*.{bats,feature}",
];
/// Folders of tests, and what tests stand on. `spec` and `testing` often hold source, so only their usual parts count.
const TEST_MATERIAL: &[&str] = &[
    "{test,tests,Tests,testsuite,e2e,cypress}/",
    "{unit,integration,functional,acceptance}{_,-}{test,tests}/",
    "*.{Tests,UnitTests}/",
    "**/src/{it,*Test,testFixtures}/",
    "{__tests__,__mocks__,__fixtures__,__snapshots__}/",
    "{testdata,test_data,test-data,test_fixtures,test-fixtures}/",
    "/fixtures/",
    "*.{snap,ambr,golden}",
    "{spec,rails}_helper.rb",
    "**/spec/{support,fixtures,factories,helpers}/",
];
const CONFIGURATION: &[&str] = &[
    "conftest.py",
    "{pytest,.pytest}.{ini,toml}",
    "{noxfile.py,tox.toml,.coveragerc}",
    "{Makefile,makefile,GNUmakefile,justfile,Justfile,.justfile,Rakefile}",
    "Taskfile.{yml,yaml}",
    "{jest,vitest,playwright,cypress,ava}.{config,setup,workspace}.*",
    "{karma.conf.*,setupTests.*,jasmine.json,.mocharc*,.taprc,.nycrc*,.c8rc*}",
    "{.rspec,phpunit.xml,phpunit.xml.dist,junit-platform.properties,testng.xml}",
];
const OVERRIDES: &[&str] = &[
    "{sitecustomize,usercustomize}.py",
    "**/.cargo/{config,config.toml}",
    "**/.config/nextest.toml",
    "**/.mvn/{maven,jvm}.config",
];
/// Modules that Python would load in place of its runner, from a folder that is not a package.
const PYTHON_RUNNERS: &[&str] = &["_pytest", "doctest", "nose2", "pluggy", "pytest", "unittest"];
/// Other people's code brings its own tests and configuration.
const DEPENDENCIES: &[&str] = &["{node_modules,site-packages,vendor,third_party,.venv,.tox,__pycache__}/"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A test, what it stands on, or a script that the command runs.
    Test,
    /// A runner's configuration, which a project's first tests may bring with them.
    Configuration,
    /// Changes what runs, and no new test needs it.
    Override,
    /// Only some of its settings are about tests.
    Mixed(Format),
}

pub(super) struct Kinds<'a> {
    /// The spec's `checks`, which replace the default.
    chosen: Option<Patterns>,
    test_files: Patterns,
    test_material: Patterns,
    configuration: Patterns,
    overrides: Patterns,
    dependencies: Patterns,
    calls: &'a Calls,
    files: &'a dyn Files,
}

impl<'a> Kinds<'a> {
    pub fn new(chosen: Option<&[String]>, calls: &'a Calls, files: &'a dyn Files) -> Self {
        Self {
            chosen: chosen.map(Patterns::new),
            test_files: Patterns::new(TEST_FILES),
            test_material: Patterns::new(TEST_MATERIAL),
            configuration: Patterns::new(CONFIGURATION),
            overrides: Patterns::new(OVERRIDES),
            dependencies: Patterns::new(DEPENDENCIES),
            calls,
            files,
        }
    }

    /// `None` if it is no check.
    pub fn of(&self, path: &Path) -> Option<Kind> {
        match &self.chosen {
            Some(chosen) => chosen.matches(path).then(|| self.configures(path).unwrap_or(Kind::Test)),
            None if self.calls.scripts.contains(path) => Some(Kind::Test),
            None if self.dependencies.matches(path) => None,
            None => self.usual(path),
        }
    }

    /// Whether its name says that it holds tests, and not what tests stand on.
    pub fn is_test_file(&self, path: &Path) -> bool {
        self.test_files.matches(path)
    }

    fn usual(&self, path: &Path) -> Option<Kind> {
        let is_material = self.test_material.matches(path);
        match Format::of(path) {
            // Among the tests it is either a sample or the manifest of a package of tests, and gets dependencies too.
            Some(format) if !is_material || self.files.existed(path) => Some(Kind::Mixed(format)),
            _ => self.configures(path).or((is_material || self.is_test_file(path)).then_some(Kind::Test)),
        }
    }

    fn configures(&self, path: &Path) -> Option<Kind> {
        if self.overrides.matches(path) || self.shadows_a_runner(path) {
            return Some(Kind::Override);
        }
        self.configuration.matches(path).then_some(Kind::Configuration)
    }

    fn shadows_a_runner(&self, path: &Path) -> bool {
        let module = if matches!(file_name(path), "__init__.py" | "__main__.py") { folder_of(path) } else { path };
        let folder = folder_of(module);
        let is_in_package = folder != Path::new("") && self.files.existed(&folder.join("__init__.py"));
        // One that was there at the start is the project's source.
        file_name(path).ends_with(".py")
            && PYTHON_RUNNERS.contains(&file_stem(module))
            && !is_in_package
            && !self.files.existed(path)
    }
}

struct Patterns(Gitignore);

impl Patterns {
    fn new(patterns: &[impl AsRef<str>]) -> Self {
        let mut builder = GitignoreBuilder::new("");
        for pattern in patterns {
            // The spec has refused those that don't compile.
            builder.add_line(None, pattern.as_ref()).ok();
        }
        Self(builder.build().unwrap_or_else(|_| Gitignore::empty()))
    }

    fn matches(&self, path: &Path) -> bool {
        !path.has_root() && self.0.matched_path_or_any_parents(path, false).is_ignore()
    }
}
