//! Filling a disk and getting the space back, as an operator would.

use seekless::{Db, Result};

use crate::{Model, Outcome, assert_holds, key, noise, scatter};

/// How the operator deletes half of the rows.
#[derive(Clone, Copy, Debug)]
pub enum Deletion {
    /// Every other key, one at a time.
    Keys,
    /// One range of keys.
    Range,
}

/// Puts new rows until the disk is full, and returns how many fitted.
pub fn fill_disk(db: &Db, model: &mut Model, first: u64, value_bytes: usize) -> Outcome<u64> {
    let mut number = first;
    loop {
        let (key, value) = (key(scatter(number)), noise(number, value_bytes));
        match db.put(&key, &value) {
            Ok(()) => model.insert(key, value),
            Err(error) if error.is_disk_full() => return Ok(number - first),
            Err(error) => return Err(error.into()),
        };
        number += 1;
    }
}

/// Fills the disk, deletes half, and fills it again. `interrupt` gets the database after each
/// stage, and may return another opening of it. Returns how many rows fitted at first and later.
pub fn fill_delete_and_refill(
    mut db: Db,
    value_bytes: usize,
    deletion: Deletion,
    mut interrupt: impl FnMut(Db) -> Result<Db>,
) -> Outcome<(u64, u64)> {
    let mut model = Model::new();
    let first_rows = fill_disk(&db, &mut model, 0, value_bytes)?;
    db = interrupt(db)?;
    assert_holds(&db, &model);

    let keys: Vec<_> = model.keys().cloned().collect();
    match deletion {
        Deletion::Keys => {
            for key in keys.iter().step_by(2) {
                db.delete(key)?;
                model.remove(key);
            }
        }
        Deletion::Range => {
            let middle = &keys[keys.len() / 2];
            db.delete_range(..middle.clone())?;
            model = model.split_off(middle);
        }
    }
    db = interrupt(db)?;

    let later_rows = fill_disk(&db, &mut model, first_rows + 1, value_bytes)?;
    assert!(later_rows > first_rows / 3, "{first_rows} rows fitted, and then only {later_rows}");
    db = interrupt(db)?;
    assert_holds(&db, &model);
    db.verify()?;
    db.close()?;
    Ok((first_rows, later_rows))
}
