//! The added tests that the second run keeps, because it would fail for want of them and not for a fault.

use std::path::{Path, PathBuf};

use super::{
    Files,
    calls::Calls,
    file_name, file_stem, folder_of,
    kinds::{Kind, Kinds},
};

/// They list tests one by one, and stay as the team left them.
const BUILD_FILES: &[&str] = &["BUILD", "BUILD.bazel", "CMakeLists.txt", "Makefile.am", "build.zig", "meson.build"];

pub(super) struct Additions<'a> {
    added_tests: Vec<&'a Path>,
    /// Empty unless a test was added.
    original_tests: Vec<PathBuf>,
    /// The text of the build files that changed.
    builds: Vec<String>,
    command_needs_one: bool,
    kinds: &'a Kinds<'a>,
    calls: &'a Calls,
    files: &'a dyn Files,
}

impl<'a> Additions<'a> {
    pub fn new(changed: &'a [PathBuf], kinds: &'a Kinds<'a>, calls: &'a Calls, files: &'a dyn Files) -> Self {
        let changed = || changed.iter().map(PathBuf::as_path);
        let is_test = |path: &Path| kinds.of(path) == Some(Kind::Test);
        let added_tests: Vec<_> = changed().filter(|path| is_test(path) && !files.existed(path)).collect();
        let mut original_tests = if added_tests.is_empty() { Vec::new() } else { files.original_paths() };
        original_tests.retain(|path| {
            // A script that starts a runner, or an empty folder's marker, gives that runner nothing to run.
            let is_script = calls.scripts.contains(path) && !kinds.is_test_file(path);
            is_test(path) && !is_script && !matches!(file_name(path), "__init__.py" | ".gitkeep" | ".keep")
        });
        let builds = changed()
            .filter(|path| BUILD_FILES.contains(&file_name(path)) && kinds.of(path).is_none())
            .filter_map(|path| String::from_utf8(files.current(path)?).ok())
            .collect();
        let mut this = Self { added_tests, original_tests, builds, command_needs_one: false, kinds, calls, files };
        this.command_needs_one = this.added_tests.iter().any(|path| this.is_named_by_command(path));
        this
    }

    /// Whether the team wrote the first tests of the package that holds `path`. Most runners fail if they find none.
    pub fn has_first_tests(&self, path: &Path) -> bool {
        let package = self.package_of(path);
        !self.had_tests(package) && self.added_tests.iter().any(|test| test.starts_with(package))
    }

    pub fn is_needed(&self, test: &Path) -> bool {
        let is_rust_module = file_name(test).ends_with(".rs") && test.iter().any(|part| part == "src");
        let is_helper = !self.kinds.is_test_file(test);
        is_rust_module
            || self.is_named_by_command(test)
            || (self.command_needs_one && is_helper)
            || self.builds.iter().any(|text| text.contains(file_name(test)))
            || self.has_first_tests(test)
    }

    fn is_named_by_command(&self, test: &Path) -> bool {
        let is_new_folder = |folder: &Path| self.calls.paths.contains(folder) && !self.had_tests(folder);
        // `cargo test --test NAME`, `-m unittest tests.NAME` and `-Dtest=NAME` give the name alone.
        let is_named = !matches!(file_stem(test), "test" | "tests") && self.calls.names.contains(file_stem(test));
        is_named || self.calls.paths.contains(test) || folder_of(test).ancestors().any(is_new_folder)
    }

    fn had_tests(&self, folder: &Path) -> bool {
        self.original_tests.iter().any(|test| test.starts_with(folder))
    }

    /// Each JavaScript package starts its own runner. Elsewhere one run covers the workspace, and a `conftest.py`
    /// anywhere can steer all of it.
    fn package_of<'p>(&self, path: &'p Path) -> &'p Path {
        let is_package = |folder: &&Path| self.files.current(&folder.join("package.json")).is_some();
        let package = folder_of(path).ancestors().find(is_package).filter(|_| !file_name(path).ends_with(".py"));
        package.unwrap_or(Path::new(""))
    }
}
