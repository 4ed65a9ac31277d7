//! The engine's layers import one way, in the order in which `lib.rs` declares them.

use std::fs;
use std::path::{Path, PathBuf};

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Comments may link to any layer.
fn code_of(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    let lines: Vec<_> = text.lines().filter_map(|line| line.split("//").next()).collect();
    lines.join(" ")
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The names that `code` takes from the crate's root: modules, and what the root exports.
fn names_from_root(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1);
    let groups = paths.flat_map(|path| match path.strip_prefix('{') {
        Some(group) => group.split('}').next().unwrap().split(',').collect(),
        None => vec![path],
    });
    groups.filter_map(|path| words(path).next()).collect()
}

#[test]
fn no_layer_imports_from_a_later_one() {
    let root = code_of(&source_folder().join("lib.rs"));
    let statements: Vec<Vec<_>> = root.split(';').map(|one| words(one).collect()).collect();
    let declared = statements.iter().filter(|words| words.contains(&"mod"));
    let layers: Vec<&str> = declared.map(|words| words[words.len() - 1]).collect();
    assert_eq!((layers[0], layers[layers.len() - 1]), ("base", "sim"));
    let level_of = |name: &str| {
        let export =
            statements.iter().find(|words| words.contains(&"use") && words.contains(&name));
        let layer = export.filter(|_| !layers.contains(&name)).map_or(name, |words| words[2]);
        layers.iter().position(|known| *known == layer)
    };

    let mut imports = 0;
    for (level, layer) in layers.iter().enumerate() {
        for file in files_under(&source_folder().join(layer)) {
            let code = code_of(&file);
            assert!(!code.contains("super::super"), "{file:?} hides where an import is from");
            for name in names_from_root(&code) {
                assert!(level_of(name) <= Some(level), "{file:?} imports {name}, of a later layer");
                imports += usize::from(level_of(name).is_some());
            }
        }
    }
    assert!(imports > 200, "only {imports} imports were found");
}
