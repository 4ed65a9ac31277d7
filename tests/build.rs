//! Turns the Rust code of the manual into doctests, each run in a temporary folder of its own.

use std::path::Path;
use std::{env, fs, io};

const PAGES: &[&str] =
    &["README.md", "docs/guide.md", "docs/filters.md", "docs/migrating.md", "docs/operating.md"];

const OPENING: &str = "```rust
# fn main() -> Result<(), Box<dyn std::error::Error>> {
# let folder = tempfile::tempdir()?;
# std::env::set_current_dir(folder.path())?;
# #[allow(unused_variables)]
# let db = seekless::Db::open(\"given\")?;
";

fn main() -> io::Result<()> {
    let mut doctests = String::new();
    for page in PAGES {
        let path = Path::new("..").join(page);
        println!("cargo::rerun-if-changed={}", path.display());
        for rest in fs::read_to_string(path)?.split("```rust\n").skip(1) {
            let code = rest.split("```").next().unwrap_or(rest);
            let call = if code.contains("fn main") { "# main()?;\n" } else { "" };
            doctests += &format!("{page}\n{OPENING}{code}{call}# Ok(()) }}\n```\n");
        }
    }
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("manual.md"), doctests)
}
