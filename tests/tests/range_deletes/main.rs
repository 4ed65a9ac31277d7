//! Many range deletes cost work and memory in proportion to their number.

mod draining;
mod under_snapshots;

#[global_allocator]
static ALLOCATOR: seekless_tests::CountingAllocator = seekless_tests::CountingAllocator;

/// Key `number` of `queue`. In a backward queue, later keys sort first.
fn queue_key(queue: u64, number: u64, forward: bool) -> Vec<u8> {
    let place = if forward { number } else { 99_999_999 - number };
    format!("{queue}/{place:08}").into_bytes()
}
