//! The line diff that lensfs uses, beside the `similar` crate on the same texts.

use criterion::{Criterion, criterion_group, criterion_main};
use imara_diff::{Diff, InternedInput};

fn line_diff(criterion: &mut Criterion) {
    let mut random = fastrand::Rng::with_seed(1);
    let lines: Vec<String> = (0..5000).map(|number| format!("line {number}\n")).collect();
    let replaced = lines.iter().enumerate().map(|(number, line)| match number % 3 {
        0 => line.to_uppercase(),
        _ => line.clone(),
    });
    let (old, replaced) = (lines.concat(), replaced.collect::<String>());
    let mut shuffled = lines.clone();
    random.shuffle(&mut shuffled);

    for (name, new) in [("1,667 replacements", replaced), ("shuffled", shuffled.concat())] {
        let mut group = criterion.benchmark_group(name);
        group.sample_size(10);
        group.bench_function("imara-diff", |timer| {
            timer.iter(|| {
                Diff::compute(imara_diff::Algorithm::Myers, &InternedInput::new(&*old, &*new))
            })
        });
        group.bench_function("similar", |timer| {
            timer.iter(|| similar::TextDiff::from_lines(&old, &new).ops().len())
        });
    }
}

criterion_group!(benches, line_diff);
criterion_main!(benches);
