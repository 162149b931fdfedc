//! Lists the public names of the modules that people glob, for `tests/names`.

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use syn::{Item, UseTree, Visibility};

/// Each module's path below `firebox`, and its file below `crates`.
const MODULES: [(&str, &str); 15] = [
    ("root", "firebox/src/lib.rs"),
    ("burn", "firebox-burn/src/lib.rs"),
    ("burn021", "firebox-burn021/src/lib.rs"),
    ("checkpoint", "firebox-checkpoint/src/lib.rs"),
    ("dist", "firebox-dist/src/lib.rs"),
    ("dump", "firebox-dump/src/lib.rs"),
    ("events", "firebox-events/src/lib.rs"),
    ("fit", "firebox-fit/src/lib.rs"),
    ("handlers", "firebox-handlers/src/lib.rs"),
    ("kernels", "firebox-kernels/src/lib.rs"),
    ("loggers", "firebox-loggers/src/lib.rs"),
    ("metrics", "firebox-metrics/src/lib.rs"),
    ("pretrained", "firebox-pretrained/src/lib.rs"),
    ("profile", "firebox-profile/src/lib.rs"),
    ("schedule", "firebox-learner/src/schedule.rs"),
];

/// The names that already clashed when they were released, one `module::name` a line.
const RELEASED_CLASHES: &str = "tests/names/released-clashes.txt";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={RELEASED_CLASHES}");
    let released = fs::read_to_string(RELEASED_CLASHES)?;
    let mut list = String::from("names! {\n");
    for (module, file) in MODULES {
        let path = Path::new("../crates").join(file);
        println!("cargo::rerun-if-changed={}", path.display());
        let mut names = Vec::new();
        collect(&syn::parse_file(&fs::read_to_string(&path)?)?.items, &mut names)
            .map_err(|why| format!("{}: {why}", path.display()))?;
        names.retain(|name| !released.lines().any(|line| line == format!("{module}::{name}")));
        writeln!(list, "    {module}: [{}]", names.join(" "))?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("names.rs"), list + "}\n")?)
}

/// Adds the names that `items` export. Those of an inline module, such as the prelude, count too.
fn collect(items: &[Item], names: &mut Vec<String>) -> Result<(), &'static str> {
    for item in items {
        let (visibility, attributes, name) = match item {
            Item::Const(item) => (&item.vis, &item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.vis, &item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.vis, &item.attrs, Some(&item.sig.ident)),
            Item::Mod(item) => (&item.vis, &item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.vis, &item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.vis, &item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.vis, &item.attrs, Some(&item.ident)),
            Item::Use(item) => (&item.vis, &item.attrs, None),
            _ => continue,
        };
        let is_hidden = attributes.iter().any(|attribute| {
            attribute.path().is_ident("doc")
                && attribute.parse_args::<syn::Ident>().is_ok_and(|word| word == "hidden")
        });
        if is_hidden || !matches!(visibility, Visibility::Public(_)) {
            continue;
        }
        names.extend(name.map(ToString::to_string));
        match item {
            Item::Use(item) => collect_imports(&item.tree, names)?,
            Item::Mod(module) => collect(module.content.as_ref().map_or(&[], |c| &c.1), names)?,
            _ => {}
        }
    }
    Ok(())
}

fn collect_imports(tree: &UseTree, names: &mut Vec<String>) -> Result<(), &'static str> {
    match tree {
        UseTree::Path(path) => return collect_imports(&path.tree, names),
        UseTree::Group(group) => {
            return group.items.iter().try_for_each(|tree| collect_imports(tree, names));
        }
        UseTree::Name(name) if name.ident != "self" => names.push(name.ident.to_string()),
        UseTree::Rename(rename) if rename.rename != "_" => names.push(rename.rename.to_string()),
        UseTree::Glob(_) => return Err("a glob exports names unseen: list them"),
        _ => {}
    }
    Ok(())
}
