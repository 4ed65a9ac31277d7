//! One table in memory: writing it, gets, seeks and a scan.

use criterion::{Criterion, Throughput};
use seekless_benches::{Data, Feed, Id, Shape};
use seekless_filter::KeyHash;
use seekless_sstable::{RowBuffer, Table, TableCursor, TableSettings, TableWriter, Version};
use std::sync::Arc;

fn write(data: Data, sorted: &mut Feed<impl FnMut() -> Id>) -> Vec<u8> {
    let mut writer = TableWriter::new(Vec::new(), TableSettings::default());
    for _ in 0..data.rows {
        let row = sorted.advance();
        writer.add(&row.key, &[Version::put(&row.value)]).unwrap();
    }
    writer.finish(Default::default(), 10.0).unwrap().0
}

fn bench(criterion: &mut Criterion, name: &str, data: Data) {
    let mut group = criterion.benchmark_group(name);
    let (mut sorted, mut keys) = (data.in_key_order(), data.random_keys(0));
    let table = Table::open(Arc::new(write(data, &mut sorted)), 0).unwrap();
    let (mut scratch, mut cursor) = (RowBuffer::default(), TableCursor::default());

    group.bench_function("get", |bencher| {
        bencher.iter(|| {
            let row = keys.advance();
            let stack = table.get(&row.key, KeyHash::of(&row.key), &mut scratch).unwrap();
            assert!(data.is_value_of(row.token, stack.unwrap().next().unwrap().unwrap().bytes));
        });
    });
    group.bench_function("seek", |bencher| {
        bencher.iter(|| {
            let row = keys.advance();
            assert!(cursor.seek(&table, &row.key, true).unwrap() && cursor.key() == row.key);
        });
    });

    group.throughput(Throughput::Elements(data.rows)).sample_size(20);
    group.bench_function("scan", |bencher| {
        bencher.iter(|| {
            let mut rows = u64::from(cursor.first(&table).unwrap());
            while cursor.next(&table).unwrap() {
                rows += 1;
            }
            assert_eq!(rows, data.rows);
        });
    });
    group.bench_function("write", |bencher| bencher.iter(|| write(data, &mut sorted)));
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    for (name, shape) in [("sstable/random", Shape::Random), ("sstable/url", Shape::Url)] {
        bench(&mut criterion, name, Data::new(200_000, shape, 100));
    }
    criterion.final_summary();
}
