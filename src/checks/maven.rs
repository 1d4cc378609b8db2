//! The test settings of a `pom.xml`.

use std::{collections::BTreeMap, ops::Range};

use roxmltree::{Document, Node};

use super::settings::Merge;

const PLUGINS: &[&str] = &["maven-failsafe-plugin", "maven-surefire-plugin"];
const PROPERTIES: &[&str] = &["excludedGroups", "groups", "skipITs", "skipTests", "test", "testFailureIgnore"];
const PROPERTY_FAMILIES: &[&str] = &["failsafe.", "maven.test.", "surefire."];

pub(super) fn merge(original: &str, current: &str) -> Merge {
    let Ok(old) = Document::parse(original) else { return Merge::Same };
    let Ok(now) = Document::parse(current) else { return Merge::Whole };
    let (mut old_settings, mut edits) = (settings(&old), Vec::<(Range<usize>, &str)>::new());
    for (address, setting) in settings(&now) {
        match old_settings.remove(&address) {
            Some(was) if meaning(was) == meaning(setting) => {}
            was => edits.push((setting.range(), was.map_or("", |was| &original[was.range()]))),
        }
    }
    for removed in old_settings.into_values() {
        // Its parents may have gone with it, so the outermost missing element comes back.
        let place = removed.ancestors().find_map(|element| {
            let parent = address(element.parent_element()?);
            Some((element, now.descendants().find(|node| node.is_element() && address(*node) == parent)?))
        });
        let Some((element, last)) = place.and_then(|(element, parent)| Some((element, parent.last_child()?))) else {
            return Merge::Whole;
        };
        let edit = (last.range().end..last.range().end, &original[element.range()]);
        if !edits.contains(&edit) {
            edits.push(edit);
        }
    }
    if edits.is_empty() {
        return Merge::Same;
    }
    edits.sort_by_key(|(range, _)| range.start);
    let mut text = current.to_owned();
    for (range, replacement) in edits.into_iter().rev() {
        text.replace_range(range, replacement);
    }
    Merge::Text(text)
}

/// By address. None is inside another.
fn settings<'a>(pom: &'a Document) -> BTreeMap<String, Node<'a, 'a>> {
    let is_outermost = |node: &Node| is_setting(*node) && !node.ancestors().skip(1).any(is_setting);
    pom.descendants().filter(is_outermost).map(|node| (address(node), node)).collect()
}

fn is_setting(node: Node) -> bool {
    let Some(parent) = node.parent_element() else { return false };
    let name = node.tag_name().name();
    match parent.tag_name().name() {
        "plugin" => matches!(name, "configuration" | "executions") && PLUGINS.contains(&identity(parent)),
        "properties" => {
            let is_of_family = PROPERTY_FAMILIES.iter().any(|family| name.starts_with(family));
            PROPERTIES.contains(&name) || (is_of_family && !name.ends_with("version"))
        }
        "build" => name == "testSourceDirectory",
        _ => false,
    }
}

/// Names an element so that it can be found in another version of the file.
fn address(node: Node) -> String {
    node.ancestors().map(|node| format!("{}[{}]", node.tag_name().name(), identity(node))).collect()
}

/// What tells a plugin or a profile from its siblings.
fn identity<'a>(node: Node<'a, 'a>) -> &'a str {
    let key = match node.tag_name().name() {
        "plugin" => "artifactId",
        "profile" => "id",
        _ => return "",
    };
    node.children().find(|child| child.has_tag_name(key)).and_then(|child| child.text()).unwrap_or_default().trim()
}

/// An element without its layout and comments.
fn meaning<'a>(element: Node<'a, 'a>) -> Vec<&'a str> {
    let word =
        |node: Node<'a, 'a>| if node.is_text() { node.text().unwrap_or_default() } else { node.tag_name().name() };
    element.descendants().map(word).map(str::trim).filter(|word| !word.is_empty()).collect()
}
