//! Holds `docs/architecture.md` to the source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::Path;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const PAGE: &str = include_str!("../docs/architecture.md");

fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// Each module with its imports, in the order of the page's table.
fn documented_modules() -> Vec<(String, BTreeSet<String>)> {
    let section = PAGE.lines().skip_while(|line| *line != "## Modules").skip(1);
    let rows = section.take_while(|line| !line.starts_with("## ")).filter(|line| line.starts_with("| `"));
    rows.map(|row| {
        let cells: Vec<&str> = row.split('|').collect();
        (quoted(cells[1]).collect(), quoted(cells[3]).map(str::to_owned).collect())
    })
    .collect()
}

/// Adds what follows each `crate::` under `path`. Tests may import anything, so they are left out.
fn collect_imports(path: &Path, imports: &mut BTreeSet<String>) -> io::Result<()> {
    if path.file_stem().is_some_and(|name| name == "tests" || name == "testing") {
        return Ok(());
    }
    if path.is_dir() {
        return path.read_dir()?.try_for_each(|entry| collect_imports(&entry?.path(), imports));
    }
    let source = fs::read_to_string(path)?;
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
    let code = product.lines().filter(|line| !line.trim_start().starts_with("//"));
    for rest in code.flat_map(|line| line.split("crate::").skip(1)) {
        let paths = match rest.strip_prefix('{') {
            Some(group) => group.split(", ").collect(),
            None => vec![rest],
        };
        for path in paths {
            imports.insert(path.chars().take_while(char::is_ascii_lowercase).collect());
        }
    }
    Ok(())
}

#[test]
fn the_table_of_modules_matches_the_imports() {
    let mut modules = BTreeMap::new();
    for entry in Path::new(ROOT).join("src").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if name != "lib" && name != "main" {
            let mut imports = BTreeSet::new();
            collect_imports(&path, &mut imports).unwrap();
            imports.remove(&name);
            modules.insert(name, imports);
        }
    }
    assert_eq!(modules, BTreeMap::from_iter(documented_modules()));
}

#[test]
fn a_module_imports_only_those_above_it() {
    let mut above = BTreeSet::new();
    for (module, imports) in documented_modules() {
        assert!(imports.is_subset(&above), "{module} imports {:?}", imports.difference(&above));
        above.insert(module);
    }
    assert!(above.contains("cli"));
}

#[test]
fn every_path_on_the_page_exists() {
    let is_path = |text: &&str| ["src/", "tests/", "benches/"].iter().any(|folder| text.starts_with(folder));
    let paths: Vec<&str> = PAGE.lines().flat_map(quoted).filter(is_path).collect();
    assert!(!paths.is_empty());
    for path in paths {
        assert!(Path::new(ROOT).join(path).exists(), "{path}");
    }
}
