//! Holds the layering that `docs/architecture.md` describes, by reading the source.
//!
//! A module **imports** another if a file of it, or of a module inside it, names anything of the other, in a `use` or in
//! a path. A re-export counts as an import of the module that defines the item too. Modules under `#[cfg(test)]` are left
//! out. So are method calls, which name no module.
//!
//! A **cycle** is a ring of imports among modules with the same parent: `a -> b -> a`, `a -> b -> c -> a` and so on. A
//! parent and its child may use each other's items, since the child is a part of the parent.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Expr, Item, Token, UseTree, punctuated::Punctuated, visit::Visit};

/// No siblings form a cycle at any depth inside these.
const WITHOUT_CYCLES: [&str; 3] = ["cli", "provider", "tools"];

#[test]
fn top_level_modules_import_only_downwards() {
    assert_eq!(Crate::ours().upward_imports(), [""; 0], "imports must point down the list in src/lib.rs");
}

#[test]
fn sibling_modules_form_no_cycle() {
    let ours = Crate::ours();
    for top in WITHOUT_CYCLES {
        assert!(ours.modules.contains_key(&vec![top.to_owned()]), "there is no module {top}");
    }
    let on_cycles: Vec<_> = WITHOUT_CYCLES.iter().flat_map(|top| ours.imports_on_cycles(top)).collect();
    assert!(on_cycles.is_empty(), "these imports form cycles:\n{}", on_cycles.join("\n"));
}

#[test]
fn a_bad_import_is_found_however_it_is_written() {
    let sample = Crate::parse(
        "mod high {
             pub use self::{b::*, c::C as Renamed};
             mod a { use super::b::{self}; pub struct A; }
             mod b { pub fn f() -> super::Renamed {} }
             mod c { pub struct C; mod inner { fn g() { println!(\"{}\", crate::high::a::A, crate::high::f()) } } }
             mod d { use super::a::A; use crate::low; }
         }
         mod low { use crate::high::d; }
         mod lowest { #[cfg(test)] mod tests { use crate::high; } }",
    );
    assert_eq!(sample.upward_imports(), ["low -> high"]);
    assert_eq!(sample.imports_on_cycles("high"), ["high: a -> b", "high: b -> c", "high: c -> a", "high: c -> b"]);
}

/// The segments of a path. That of a module starts below `crate`.
type Segments = Vec<String>;

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
    /// In the order of `lib.rs`.
    top_level: Vec<String>,
}

#[derive(Default)]
struct Module {
    defines: BTreeSet<String>,
    /// What each `use` brings in, by its name here.
    uses: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Every path in the module, as written.
    paths: Vec<Segments>,
}

impl Crate {
    fn ours() -> Self {
        Self::parse(include_str!("../src/lib.rs"))
    }

    fn parse(root: &str) -> Self {
        let mut parsed = Self::default();
        parsed.add(Vec::new(), &syn::parse_file(root).expect("valid Rust").items);
        parsed
    }

    fn add(&mut self, name: Segments, items: &[Item]) {
        let mut module = Module::default();
        for item in items {
            match item {
                Item::Mod(child) if child.attrs.iter().any(is_cfg_test) => {}
                Item::Mod(child) => {
                    self.top_level.extend(name.is_empty().then(|| child.ident.to_string()));
                    let name = joined(&name, &child.ident);
                    let items = child.content.as_ref().map_or_else(|| read_module(&name), |(_, items)| items.clone());
                    self.add(name, &items);
                }
                item => {
                    module.defines.extend(defined_name(item));
                    module.visit_item(item);
                }
            }
        }
        self.modules.insert(name, module);
    }

    /// The modules that `path` leads to from `at`: each that re-exports the item, and the one that defines it.
    fn resolve(&self, mut at: Segments, path: &[String]) -> Vec<Segments> {
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => at.clear(),
                "self" => {}
                "super" => drop(at.pop()),
                _ if self.modules.contains_key(&joined(&at, segment)) => at.push(segment.clone()),
                _ => {
                    let module = &self.modules[&at];
                    let mut found = match module.uses.get(segment).filter(|used| used[0] != *segment) {
                        Some(used) => self.resolve(at.clone(), &[used, &path[index + 1..]].concat()),
                        None if index == 0 => Vec::new(),
                        None => {
                            let sources = module.globs.iter().flat_map(|glob| self.resolve(at.clone(), glob));
                            sources.filter(|source| self.modules[source].defines.contains(segment)).collect()
                        }
                    };
                    found.push(at);
                    return found;
                }
            }
        }
        vec![at]
    }

    /// Each import between two children of `parent`.
    fn imports_among_children(&self, parent: &[String]) -> BTreeSet<(String, String)> {
        let child = |module: &Segments| module.strip_prefix(parent)?.first().cloned();
        let mut imports = BTreeSet::new();
        for (name, module) in &self.modules {
            let Some(from) = child(name) else { continue };
            let targets = module.paths.iter().flat_map(|path| self.resolve(name.clone(), path));
            imports.extend(targets.filter_map(|to| child(&to)).filter(|to| *to != from).map(|to| (from.clone(), to)));
        }
        imports
    }

    fn upward_imports(&self) -> Vec<String> {
        let rank = |name: &String| self.top_level.iter().position(|module| module == name);
        let imports = self.imports_among_children(&[]).into_iter();
        imports.filter(|(from, to)| rank(to) < rank(from)).map(|(from, to)| format!("{from} -> {to}")).collect()
    }

    fn imports_on_cycles(&self, top: &str) -> Vec<String> {
        let mut found = Vec::new();
        for parent in self.modules.keys().filter(|name| name.first().is_some_and(|first| first == top)) {
            let imports = self.imports_among_children(parent);
            let on_cycles = imports.iter().filter(|(from, to)| reachable(&imports, to).contains(from));
            found.extend(on_cycles.map(|(from, to)| format!("{}: {from} -> {to}", parent.join("::"))));
        }
        found
    }
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let (original, name) = match tree {
            UseTree::Path(path) => return self.add_use(&joined(prefix, &path.ident), &path.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            UseTree::Glob(_) => {
                self.globs.push(prefix.to_vec());
                return self.paths.push(prefix.to_vec());
            }
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        let path = if original == "self" { prefix.to_vec() } else { joined(prefix, original) };
        self.uses.extend(name.or(path.last().cloned()).map(|name| (name, path.clone())));
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !item.attrs.iter().any(is_cfg_test) {
            self.add_use(&[], &item.tree);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }

    /// `syn` leaves a macro's input as tokens. Most take expressions, as `format!` does.
    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        for argument in call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated).unwrap_or_default() {
            self.visit_expr(&argument);
        }
    }
}

fn read_module(name: &[String]) -> Vec<Item> {
    let stem = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(name.join("/"));
    let source = fs::read_to_string(stem.with_extension("rs")).or_else(|_| fs::read_to_string(stem.join("mod.rs")));
    syn::parse_file(&source.expect("a file for each module")).expect("valid Rust").items
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

fn is_cfg_test(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.parse_args::<syn::Ident>().is_ok_and(|flag| flag == "test")
}

fn joined(prefix: &[String], last: &impl ToString) -> Segments {
    [prefix, &[last.to_string()]].concat()
}

fn reachable<'a>(imports: &'a BTreeSet<(String, String)>, start: &'a String) -> BTreeSet<&'a String> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(module) = pending.pop() {
        if seen.insert(module) {
            pending.extend(imports.iter().filter(|(from, _)| from == module).map(|(_, to)| to));
        }
    }
    seen
}
