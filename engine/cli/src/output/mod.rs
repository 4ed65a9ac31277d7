//! Everything that is printed. Stored bytes pass through here, and never reach a terminal as
//! control codes.

mod escape;
pub mod figure;
mod json;
mod table;

use std::fmt::Display;
use std::io::{BufWriter, StdoutLock, Write, stderr};

pub use escape::{Escaped, Prose};
pub use json::write_json;
pub use table::write_table;

/// Standard output, where data goes.
pub type Out = BufWriter<StdoutLock<'static>>;

/// Writes a line to standard error, where everything but data goes.
pub fn note(message: impl Display) {
    // With standard error closed, there is nowhere left to complain.
    let _ = writeln!(stderr(), "{}", Prose(message.to_string().as_bytes()));
}
