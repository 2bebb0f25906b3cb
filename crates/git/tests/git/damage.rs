//! Damaged files cause no panic, and what is read from them can be written and read again.

use std::path::PathBuf;

use fastrand::Rng;
use lensfs_git::index::GitIndex;
use lensfs_git::refs::Refs;

use crate::repo::{Repo, Snapshot};

fn damaged(whole: &Snapshot, prefixes: &[&str], rng: &mut Rng) -> Snapshot {
    let mut copy = whole.clone();
    let is_target =
        |path: &PathBuf| prefixes.iter().any(|it| path.to_string_lossy().starts_with(it));
    let mut files: Vec<_> = copy.0.iter_mut().filter(|(path, _)| is_target(path)).collect();
    for _ in 0..rng.usize(1..4) {
        let number = rng.usize(..files.len());
        let bytes = &mut *files[number].1;
        let at = rng.usize(..=bytes.len());
        let end = bytes.len().min(at + rng.usize(1..12));
        match rng.u8(..8) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => bytes[at..end].fill(0xff),
            3 => bytes[at..end].fill(0),
            _ => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte = rng.u8(..)),
        }
    }
    copy
}

#[test]
fn damaged_refs() {
    let mut rng = Rng::with_seed(lensfs_testing::seed());
    for options in ["", "--ref-format=reftable", "--ref-format=reftable --object-format=sha256"] {
        let repo = Repo::new(options);
        repo.sh(
            "git config reftable.blockSize 256; for n in $(seq 16); do git tag -am note v$n; done
                 git pack-refs --all; git branch x; git tag -d v1",
        );
        let (whole, original) = (repo.snapshot(), repo.refs());
        for _ in 0..1500 {
            let mut dir = damaged(&whole, &["HEAD", "ref", "packed"], &mut rng);
            let Ok(refs) = Refs::read(&dir) else { continue };
            let changes = refs.changes_to(&original);
            let back = changes.iter().map(|it| (it.key.clone(), it.before.clone()));
            let _ = original.writes(&back.collect());
            let repair = changes.into_iter().map(|it| (it.key, it.after));
            let Ok(writes) = refs.writes(&repair.collect()) else { continue };
            for (path, bytes) in writes {
                dir.0.remove(&path);
                dir.0.extend(bytes.map(|bytes| (path, bytes)));
            }
            assert_eq!(Refs::read(&dir).unwrap().changes_to(&original), []);
        }
    }
}

#[test]
fn damaged_indexes() {
    let mut rng = Rng::with_seed(lensfs_testing::seed());
    for format in [
        "git update-index --index-version 4",
        "git update-index --split-index; echo > a; git add a",
        "git sparse-checkout set --sparse-index in",
    ] {
        let repo = Repo::new("");
        repo.sh(format);
        let (mut whole, original) = (repo.snapshot(), repo.index());
        // With no checksum, the damage gets further.
        for (_, bytes) in whole.0.iter_mut().filter(|(_, bytes)| bytes.starts_with(b"DIRC")) {
            bytes.iter_mut().rev().take(20).for_each(|byte| *byte = 0);
        }
        for _ in 0..1500 {
            let dir = damaged(&whole, &["index", "sharedindex"], &mut rng);
            let Ok(index) = GitIndex::read(&dir) else { continue };
            index.objects_not_in(&original);
            for (before, after) in [(&index, &original), (&original, &index)] {
                let bytes = after.take_back(before, after, false).unwrap();
                let result = GitIndex::read(&Snapshot([("index".into(), bytes)].into())).unwrap();
                assert!(result.same_entries(before));
            }
        }
    }
}

#[test]
fn a_small_table_cannot_take_any_memory() {
    // Each record repeats a long name in a few bytes, and adds one to it.
    let header = [&b"REFT\x01"[..], &[0; 19]].concat();
    let mut records = [&[0, 0x86, 0xff, 0][..], &[b'a'; 16384], &[0]].concat();
    records.extend([0xff, 0, 8, b'b', 0].repeat(100_000));
    let mut footer = [&header[..], &[0; 40]].concat();
    footer.extend(crc32fast::hash(&footer).to_be_bytes());
    let read = |records: &[u8]| {
        let length = &(records.len() as u32 + 30).to_be_bytes()[1..];
        let table = [&header[..], b"r", length, records, &[0, 0], &footer].concat();
        let list = ("reftable/tables.list".into(), b"t\n".to_vec());
        Refs::read(&Snapshot([list, ("reftable/t".into(), table)].into()))
    };
    assert!(read(&records[..16394]).is_ok());
    assert!(read(&records).is_err());
}
