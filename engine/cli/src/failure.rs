//! How a failure becomes a message and an exit code.

use std::process::ExitCode;
use std::{error, fmt, io};

use seekless::Error;

use crate::output::note;

/// The key is absent. That is an answer, so it has an exit code of its own.
#[derive(Debug)]
pub struct NotFound;

impl fmt::Display for NotFound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("not found")
    }
}

/// Says what went wrong, and returns the exit code for it.
pub fn report(failure: anyhow::Error) -> ExitCode {
    let io_kind = failure.downcast_ref::<io::Error>().map(io::Error::kind);
    if io_kind == Some(io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if failure.is::<NotFound>() {
        note(NotFound);
        return ExitCode::from(1);
    }
    note(format_args!("error: {}", describe(failure.as_ref())));
    ExitCode::from(2)
}

/// The chain of causes. Where the library's advice is about Rust code, this gives the command's.
fn describe(failure: &(dyn error::Error + 'static)) -> String {
    match (failure.downcast_ref(), failure.source()) {
        (Some(Error::Locked { folder }), _) => {
            format!("another program has {folder:?} open for writing; stop it, and try again")
        }
        (Some(Error::MissingMergeOperator { keyspace, operator }), _) => format!(
            "keyspace {keyspace:?} needs the merge operator {operator:?}; \
             compact the database from the program that defines it, and try again"
        ),
        // The library's messages already hold their causes.
        (Some(_), _) | (None, None) => failure.to_string(),
        (None, Some(cause)) => format!("{failure}: {}", describe(cause)),
    }
}
