//! The faults that storage engines really have, on the real file system.

mod bank;
mod damage;
mod flips;
mod full_disk;
mod hangs;
mod kills;
mod owners;
mod races;
mod sizes;
mod stress;
mod unbounded;

#[global_allocator]
static ALLOCATOR: seekless_tests::CountingAllocator = seekless_tests::CountingAllocator;
