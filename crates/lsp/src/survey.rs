//! The stamps of all the files that a server may have read, to tell it which have changed.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gen_lsp_types::FileChangeType;
use lensfs_tree::{Area, Stamp, Tree};

use lensfs_search::Finder;
use lensfs_workspace::budget::Budget;
use lensfs_workspace::source::{Listing, Scope, Skip, Source, area_in, kind_of};

/// Generated code is often ignored, and no watcher covers it. The shallowest entries are looked at.
const MOST_IGNORED: usize = 1000;
/// Each stands for all that is installed in it.
const PACKAGE_DIRECTORIES: [&str; 2] = ["node_modules", "site-packages"];

type Stamped = (Arc<Path>, Stamp);

pub struct Survey {
    /// Each list is in path order.
    lists: [Vec<Stamped>; 2],
    taken: SystemTime,
}

impl Survey {
    pub fn take(tree: &Tree, finder: Option<&Finder>) -> Survey {
        let taken = SystemTime::now();
        let (files, skipped) = finder.and_then(Finder::stamps).unwrap_or_else(|| {
            let Listing { files, skipped } =
                Listing::walked(tree, &Scope::default(), &Budget::of(Duration::MAX));
            let stamped =
                |path: Arc<Path>| Some((path.clone(), Stamp::of(&tree.lstat(&path).ok()?)));
            (files.into_iter().filter_map(stamped).collect(), skipped)
        });
        let is_ignored = |(_, skip): &(_, Skip)| matches!(skip, Skip::Ignored | Skip::Rebuildable);
        let ignored = skipped.into_iter().filter(is_ignored).map(|(path, _)| path);
        Survey { lists: [files, ignored_files(tree, ignored)], taken }
    }

    pub fn changes_since(&self, old: &Survey) -> Vec<(Arc<Path>, FileChangeType)> {
        let mut changes = Vec::new();
        for (old, new) in old.lists.iter().zip(&self.lists) {
            let mut old = old.iter().peekable();
            for (path, stamp) in new {
                let is_same = |other: &Arc<Path>| other.as_os_str() == path.as_os_str();
                while let Some((gone, _)) =
                    old.next_if(|(other, _)| !is_same(other) && other < path)
                {
                    changes.push((gone.clone(), FileChangeType::Deleted));
                }
                match old.next_if(|(other, _)| is_same(other)) {
                    Some((_, known)) if known == stamp => {}
                    Some(_) => changes.push((path.clone(), FileChangeType::Changed)),
                    None => changes.push((path.clone(), FileChangeType::Created)),
                }
            }
            changes.extend(old.map(|(gone, _)| (gone.clone(), FileChangeType::Deleted)));
        }
        changes
    }

    /// The files that were so new that they may change again and keep their stamp.
    pub fn unsettled(&self) -> impl Iterator<Item = &Arc<Path>> {
        let all = self.lists.iter().flatten();
        all.filter(|(_, stamp)| !stamp.was_settled_at(self.taken)).map(|(path, _)| path)
    }
}

fn ignored_files(tree: &Tree, tops: impl Iterator<Item = Arc<Path>>) -> Vec<Stamped> {
    let is_wanted = |path: &Arc<Path>| {
        Area::Own.enter(path.file_name().unwrap_or_default(), |_| false, || None) != Area::Cache
    };
    let (mut pending, mut found) = (tops.filter(is_wanted).collect::<VecDeque<_>>(), Vec::new());
    for _ in 0..MOST_IGNORED {
        let Some(path) = pending.pop_front() else { break };
        let Ok(stat) = tree.lstat(&path) else { continue };
        if !kind_of(&stat).is_dir() || PACKAGE_DIRECTORIES.iter().any(|name| path.ends_with(name)) {
            found.push((path, Stamp::of(&stat)));
            continue;
        }
        let has = |name: &str| tree.lstat(&path.join(name)).is_ok();
        let area = area_in(tree, &path, Area::Own, has);
        if area == Area::Environment {
            pending.push_back(path.join("lib").into());
        } else if area != Area::Cache && pending.len() < MOST_IGNORED {
            let entries = tree.list(&path).unwrap_or_default().into_iter();
            pending.extend(entries.map(|(name, _)| path.join(name).into()).filter(is_wanted));
        }
    }
    found.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use lensfs_workspace::testing::ScratchTree;

    #[test]
    fn ignored_files_and_installed_packages_count_too() {
        let names = [
            "a.py",
            "a/b.py",
            "gone.py",
            "made/x.py",
            "env/pyvenv.cfg",
            "env/lib/3/site-packages/p",
        ];
        let files = [&names.map(|name| (name, ""))[..], &[(".ignore", "made\nenv\n")]].concat();
        let ScratchTree { tree, .. } = &ScratchTree::new(&files);
        let before = Survey::take(tree, None);
        std::thread::sleep(Duration::from_millis(30));
        for name in ["a/b.py", "a/c.py", "made/x.py", "env/lib/3/site-packages/q"] {
            std::fs::write(tree.path().join(name), "new").unwrap();
        }
        std::fs::remove_file(tree.path().join("gone.py")).unwrap();
        assert_eq!(
            format!("{:?}", Survey::take(tree, None).changes_since(&before)),
            r#"[("a/b.py", Changed), ("a/c.py", Created), ("gone.py", Deleted), ("env/lib/3/site-packages", Changed), ("made/x.py", Changed)]"#
        );
    }
}
