//! Columns of text.

use std::io::{self, Write};

/// Writes rows of equal length, with the first column aligned left and the others right.
pub fn write_table(out: &mut impl Write, rows: &[impl AsRef<[String]>]) -> io::Result<()> {
    for row in rows {
        let mut line = String::new();
        for (column, cell) in row.as_ref().iter().enumerate() {
            let widths = rows.iter().map(|row| row.as_ref()[column].chars().count());
            let width = widths.max().unwrap_or(0);
            line +=
                &if column == 0 { format!("{cell:width$}") } else { format!("  {cell:>width$}") };
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
