//! The scan for hidden text, beside `memchr` looking through the same bytes for one that is absent.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};

use lensfs_text::scan;

fn clean_text(criterion: &mut Criterion) {
    let code = include_str!("../tests/fixtures/project/src/auth.rs");
    for (name, size) in [("64 KiB", 64 << 10), ("4 MiB", 4 << 20)] {
        let ascii = code.repeat(size / code.len());
        let accented = format!("// é\n{ascii}");
        let mut group = criterion.benchmark_group(name);
        group.throughput(Throughput::Bytes(ascii.len() as u64));
        group.bench_function("memchr", |timer| {
            timer.iter(|| memchr::memchr(0, black_box(ascii.as_bytes())))
        });
        for (name, text) in [("scan", &ascii), ("scan with one accent", &accented)] {
            assert_eq!(scan::hidden(text.as_bytes()).count(), 0);
            group.bench_function(name, |timer| {
                timer.iter(|| scan::hidden(black_box(text.as_bytes())).count())
            });
        }
    }
}

criterion_group!(benches, clean_text);
criterion_main!(benches);
