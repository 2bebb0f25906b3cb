//! The index only narrows a scan, whatever happens to the tree or to the index.

use std::time::SystemTime;

use fastrand::Rng;
use lensfs_tree::Stamp;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{Project, contents, eventually, few_cases};

const WORDS: [&str; 9] =
    ["alpha_one", "AlphaTwo", "beta", "gamma_delta", "x", "日本語", "Ünï", "k(", "\r"];

const FILES: usize = 60;

fn some_text() -> impl Strategy<Value = String> {
    let word = (select(&WORDS[..]), select(&[" ", "\n", ""][..]));
    prop::collection::vec(word.prop_map(|(word, gap)| format!("{word}{gap}")), 0..5)
        .prop_map(|words| words.concat())
}

fn file(number: usize) -> String {
    format!("d{}/f{number}", number % 5)
}

/// A command, run through the mount or beside it.
fn some_change() -> impl Strategy<Value = String> {
    let (word, pattern) = (select(&WORDS[..]), select(&["", "d1", "f1*", "!f12"][..]));
    let parts = (0..9, 0..FILES, 0..6, some_text(), word, pattern, select(&[".", "$SOURCE"][..]));
    parts.prop_map(|(kind, number, dir, text, word, pattern, place)| {
        let (file, dir) = (file(number), format!("d{dir}"));
        let change = match kind {
            0 | 1 => format!("printf '{text}' > {file}"),
            2 => format!("echo '{word}' >> {file}"),
            3 => format!("echo '{word}' | lensfs edit {file}.@lines/1-"),
            4 => format!("rm {file}"),
            5 => format!("mkdir -p {dir}; mv {file} {dir}/moved"),
            6 => format!("mv -T {dir} d5"),
            7 => format!("echo '{pattern}' > {}.gitignore", ["", "d2/"][number % 2]),
            _ => format!("ln -f {file} {dir}/link; echo '{word}' >> {dir}/link"),
        };
        format!("cd {place}; ({change}) || true")
    })
}

fn some_queries() -> impl Strategy<Value = [String; 5]> {
    (select(&WORDS[..8]), select(&WORDS[..7])).prop_map(|(word, other)| {
        [
            format!(".@search/{word}"),
            format!(".@search,i,word/{}", word.to_uppercase()),
            format!(".@search,regex/{other}|alpha.?(one|two)|gam+a_d"),
            format!(".@search,smart/{word}"),
            format!(".@search,limit=3/{word}"),
        ]
    })
}

/// Mounts, with every file in the index. A file written a moment ago would be left out of it.
fn fully_indexed(project: Project) -> Project {
    let stamps: Vec<Stamp> = (contents(&project.source).keys())
        .map(|path| Stamp::of(&rustix::fs::lstat(project.source.join(path)).unwrap()))
        .collect();
    eventually(|| stamps.iter().all(|stamp| stamp.was_settled_at(SystemTime::now())));
    let project = project.mounted();
    let index = || project.json(".@status,json")["index"].clone();
    eventually(|| index()["state"] == "ready");
    assert_eq!(index()["indexed"], index()["files"]);
    project
}

/// With no cache, `lensfs cat` reads every file.
fn assert_as_unindexed(project: &Project, queries: &[String]) {
    let names: String = queries.iter().map(|query| format!("'{query}' ")).collect();
    let scanned =
        project.sh(&format!("XDG_CACHE_HOME=$SOURCE/../none lensfs cat -C $SOURCE {names}"));
    assert_eq!(queries.iter().map(|query| project.read(query)).collect::<String>(), scanned);
}

proptest! {
    #![proptest_config(few_cases(4))]

    #[test]
    fn indexed_and_unindexed_answers_are_equal_under_random_changes(
        steps in prop::collection::vec((some_change(), some_queries()), 1..50),
        texts in prop::collection::vec(some_text(), FILES),
    ) {
        let project = Project::new();
        texts.iter().enumerate().for_each(|(number, text)| project.put(&file(number), text));
        let project = fully_indexed(project);
        for (change, queries) in steps {
            project.sh(&change);
            assert_as_unindexed(&project, &queries);
        }
    }
}

#[test]
fn a_saved_index_is_checked_against_the_tree_and_rebuilt_if_damaged() {
    let mut project = Project::new();
    (0..50).for_each(|n| project.put(&format!("f{n}"), format!("text number {n}\n")));
    let damages = [
        "true",
        "truncate -s 99 $index",
        "head -c 999 /dev/urandom | dd of=$index conv=notrunc",
        "dd if=/dev/zero of=$index bs=1 count=64 seek=$(($(stat -c %s $index) / 2)) conv=notrunc",
    ];
    for (round, damage) in damages.iter().enumerate() {
        project = project.mounted();
        assert_eq!(project.read(".@search,files/number 7"), "f7\n");
        eventually(|| project.json(".@status,json")["index"]["state"] == "ready");
        project.sh("cd /; lensfs unmount $SOURCE/../mount");
        project.root = project.source.clone();
        let script = format!(
            "index=$(echo ../cache/lensfs/*/index); stat -c %a $index; {damage}; touch -r f1 ../time; echo 'other words {round}' > f1; touch -r ../time f1; lensfs cat '.@search,files/words {round}' '.@search,files/number 7'"
        );
        assert_eq!(project.sh(&script), "600\nf1\nf7\n");
    }
}

#[test]
fn the_index_spares_reads_and_two_daemons_share_a_source() {
    let project = Project::new();
    (0..300).for_each(|n| project.put(&format!("f{n}"), format!("identifier_{n}_here\n")));
    let project = fully_indexed(project);
    project.sh("mkdir ../second; lensfs mount $SOURCE ../second");
    assert_eq!(project.json(".@status,json")["index"]["files"], 300);
    let reads = || {
        project
            .sh(&format!("sed -n 's/syscr: //p' /proc/{}/io; cd /", project.daemon()))
            .trim()
            .parse::<usize>()
            .unwrap()
    };
    let before = reads();
    assert_eq!(project.read(".@search,files/identifier_77_here"), "f77\n");
    assert!(reads() - before < 100);
    assert_eq!(project.sh("echo fresh > ../second/f1.@lines/1; cat .@search,files/fresh ../second/.@search,files/fresh"), "f1\nf1\n");
}

#[test]
fn a_query_stops_when_its_reader_is_interrupted() {
    let (project, mut random) = (Project::new(), Rng::with_seed(lensfs_testing::seed()));
    let text: String = (0..20_000).map(|_| random.choice(['a', 'b']).unwrap()).collect();
    (0..2000).for_each(|n| project.put(&format!("f{n}"), &text));
    let script = "cat '.@search,regex/a[ab]{40}[^ab]' & sleep 0.5; echo x > f0.@lines/1; cat f0; kill $!; wait $! || cat .@error";
    assert_eq!(
        project.mounted().sh(script),
        "x.@search,regex/a[ab]{40}[^ab]: the reader was interrupted\n"
    );
}
