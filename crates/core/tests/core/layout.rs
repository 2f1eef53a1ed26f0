//! Each of the core's folders imports only from those before it, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::root;

const PIPELINE: [&str; 11] = [
    "model",
    "input",
    "policy",
    "plan",
    "execute::read",
    "execute::write",
    "report",
    "undo",
    "doctor",
    "verify",
    "draft",
];

/// The text of each file below a folder, by its module's path.
fn modules(folder: &Path, module: &str) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let below = format!("{module}::{name}");
        if path.is_dir() {
            found.extend(modules(&path, &below));
        } else {
            let is_the_folder = matches!(name, "mod" | "lib" | "main");
            let module = if is_the_folder { module.into() } else { below };
            found.insert(module, std::fs::read_to_string(path).unwrap());
        }
    }
    found
}

/// The paths that a file's `use` lines name, each from `crate`.
fn used_paths(module: &str, text: &str) -> Vec<String> {
    let parent = module
        .rsplit_once("::")
        .map_or(module, |(parent, _)| parent);
    let mut paths = Vec::new();
    for statement in text.split("\nuse ").skip(1) {
        let statement = statement.split(';').next().unwrap();
        let statement = statement.replace("super::", &format!("{parent}::"));
        let statement = statement.replace("self::", &format!("{module}::"));
        let (start, names) = statement.split_once('{').unwrap_or(("", &statement));
        for name in names.trim_end_matches('}').split(',') {
            paths.push(format!("{start}{}", name.trim()));
        }
    }
    paths
}

/// For each file of a crate, the files that it imports from. A file may use what the `mod.rs` above it defines.
fn imports(of_crate: &str) -> BTreeMap<String, BTreeSet<String>> {
    let modules = modules(&root().join(of_crate).join("src"), "crate");
    let is_within =
        |path: &str, module: &str| format!("{path}::").starts_with(&format!("{module}::"));
    let file_of = |path: String| modules.keys().rfind(|module| is_within(&path, module));
    let mut imports = BTreeMap::new();
    for (module, text) in &modules {
        let files = used_paths(module, text).into_iter().filter_map(file_of);
        let others = files.filter(|file| !is_within(module, file));
        imports.insert(module.clone(), others.cloned().collect());
    }
    imports
}

#[test]
fn no_folder_imports_from_a_later_one() {
    let stage = |module: &str| {
        PIPELINE
            .iter()
            .position(|folder| module.starts_with(&format!("crate::{folder}")))
    };
    let imports = imports("crates/core");
    assert!(imports["crate::plan::hold"].contains("crate::plan::guards"));
    for (module, imported) in imports.iter().filter(|(module, _)| stage(module).is_some()) {
        for other in imported {
            assert!(stage(other) <= stage(module), "{module} imports {other}");
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    for of_crate in [
        "crates/core",
        "crates/aws",
        "crates/cli",
        "functions/tagger",
    ] {
        let mut left = imports(of_crate);
        while let Some(file) = left
            .keys()
            .find(|file| left[*file].iter().all(|other| !left.contains_key(other)))
            .cloned()
        {
            left.remove(&file);
        }
        assert!(left.is_empty(), "in or above a circle: {:?}", left.keys());
    }
}
