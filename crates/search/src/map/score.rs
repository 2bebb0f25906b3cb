//! Finding which declarations each mention may mean, and scoring them by their users.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use super::MappedFile;
use super::mentions::{Import, ImportSource, WordHash, WordUses, module_parts, word};

/// A name with more declarations than this is too ambiguous to count for any of them.
const MOST_NAMESAKES: usize = 64;
/// Each round passes a file's score on along one more import.
const ROUNDS: usize = 3;
const ASIDE_WEIGHT: f64 = 0.3;
const OWN_FILE_WEIGHT: f64 = 0.1;
const MEMBER_WEIGHT: f64 = 0.4;
const PRIVATE_WEIGHT: f64 = 0.2;

/// A symbol, as the index of its file and its own index in that file.
type SymbolIndex = (usize, usize);

struct Reference {
    user: usize,
    used: SymbolIndex,
    strength: f64,
}

/// What an import or a qualifier may call a file.
struct Module {
    stem: PathBuf,
    parts: FxHashSet<WordHash>,
    /// Its own name and its directory's.
    names: Vec<WordHash>,
}

struct Graph<'a> {
    files: &'a [MappedFile],
    modules: Vec<Module>,
    by_stem: FxHashMap<PathBuf, usize>,
    declared: FxHashMap<WordHash, Vec<SymbolIndex>>,
    /// By the name of their type.
    members: FxHashMap<WordHash, Vec<SymbolIndex>>,
}

pub fn score(files: &mut [MappedFile]) {
    let graph = Graph::new(files);
    let references: Vec<Reference> = (0..files.len()).flat_map(|at| graph.made_by(at)).collect();
    for _ in 0..ROUNDS {
        let weight = |file: &MappedFile| match file.is_aside {
            true => ASIDE_WEIGHT,
            false => 1.0 + file.score.ln_1p() / 2.0,
        };
        let weights: Vec<f64> = files.iter().map(weight).collect();
        // Of symbols that nothing uses, the larger come first.
        for symbol in files.iter_mut().flat_map(|file| &mut file.symbols) {
            symbol.score = (symbol.size as f64).ln_1p() / 1000.0;
        }
        for Reference { user, used, strength } in &references {
            let symbol = &mut files[used.0].symbols[used.1];
            let privacy = if symbol.is_private { PRIVATE_WEIGHT } else { 1.0 };
            symbol.score += weights[*user] * strength * privacy;
        }
        for file in files.iter_mut() {
            file.score = file.symbols.iter().map(|it| it.score.powi(2)).sum::<f64>().sqrt();
        }
    }
}

impl<'a> Graph<'a> {
    fn new(files: &'a [MappedFile]) -> Graph<'a> {
        let module = |file: &MappedFile| {
            let stem = file.path.with_extension("");
            let names = stem.iter().rev().take(2).map(|name| word(name.as_bytes())).collect();
            Module { parts: module_parts(stem.as_os_str().as_bytes()).collect(), names, stem }
        };
        let modules: Vec<Module> = files.iter().map(module).collect();
        let by_stem = modules.iter().enumerate().map(|(at, it)| (it.stem.clone(), at)).collect();
        let (declared, members) = Default::default();
        let mut graph = Graph { files, modules, by_stem, declared, members };
        for (at, file) in files.iter().enumerate() {
            for (place, symbol) in file.symbols.iter().enumerate() {
                let list = match symbol.owner {
                    Some(owner) => graph.members.entry(owner),
                    None => graph.declared.entry(symbol.word),
                };
                list.or_default().push((at, place));
            }
        }
        graph
    }

    fn made_by(&self, user: usize) -> Vec<Reference> {
        let (mentions, mut references) = (&self.files[user].mentions, Vec::new());
        let mut add = |used: SymbolIndex, share: f64, count: u32| {
            let weight = share * if used.0 == user { OWN_FILE_WEIGHT } else { 1.0 };
            references.push(Reference { user, used, strength: weight * f64::from(count).ln_1p() });
            for member in self.members_of(used) {
                let mention = mentions.words.get(&self.files[member.0].symbols[member.1].word);
                let count = f64::from(mention.map_or(0, |mention| mention.qualified));
                let strength = weight * MEMBER_WEIGHT * count.ln_1p();
                references.extend((count > 0.0).then_some(Reference {
                    user,
                    used: member,
                    strength,
                }));
            }
        };
        for (name, mention) in &mentions.words {
            let Some(all) = self.declared.get(name).filter(|all| all.len() <= MOST_NAMESAKES)
            else {
                continue;
            };
            let meant = self.meant(user, *name, mention, all);
            for used in &meant {
                let count = mention.alone + mention.qualified - u32::from(used.0 == user);
                add(*used, 1.0 / meant.len() as f64, count);
            }
        }
        // A default export, or one under another name, is most likely the file's largest symbol.
        for import in &mentions.imports {
            let ImportSource::Path(stem) = &import.origin else { continue };
            let Some(&at) = self.by_stem.get(stem) else { continue };
            let is_declared = |name: &WordHash| {
                self.declared.get(name).is_some_and(|all| all.iter().any(|place| place.0 == at))
            };
            if import.names.iter().all(is_declared) {
                continue;
            }
            let symbols = self.files[at].symbols.iter().enumerate();
            if let Some((place, _)) = symbols.max_by_key(|(_, symbol)| symbol.size) {
                add((at, place), 1.0, 1);
            }
        }
        references
    }

    /// A type's members, in its own file or in a sibling file that declares no type of that name.
    fn members_of(&self, (at, place): SymbolIndex) -> impl Iterator<Item = SymbolIndex> {
        let name = self.files[at].symbols[place].word;
        let is_its_own = move |member: &SymbolIndex| {
            member.0 == at
                || (self.directory(member.0) == self.directory(at)
                    && self.declared[&name].iter().all(|namesake| namesake.0 != member.0))
        };
        self.members.get(&name).into_iter().flatten().copied().filter(is_its_own)
    }

    fn directory(&self, file: usize) -> Option<&Path> {
        self.files[file].path.parent()
    }

    /// The declarations that a mention most likely means: the nearest of those with the best
    /// evidence.
    fn meant(
        &self,
        user: usize,
        name: WordHash,
        mention: &WordUses,
        all: &[SymbolIndex],
    ) -> Vec<SymbolIndex> {
        let file = &self.files[user];
        let imports: Vec<&Import> =
            file.mentions.imports.iter().filter(|it| it.names.contains(&name)).collect();
        let evidence = |&(at, place): &SymbolIndex| {
            let (module, other) = (&self.modules[at], &self.files[at]);
            let is_beside = self.directory(at) == self.directory(user);
            let is_qualified = mention.qualifiers.iter().any(|it| module.names.contains(it));
            let strength = if at == user {
                usize::MAX
            } else if other.is_aside && !file.is_aside {
                0
            } else if !imports.is_empty() {
                imports.iter().map(|import| fit(import, module)).max().unwrap_or(0)
            } else if is_qualified {
                3
            } else if file.must_import || mention.alone == 0 || other.symbols[place].is_file_local {
                0
            } else {
                usize::from(is_beside) + usize::from(!file.sees_only_its_package)
            };
            let shared = file.path.iter().zip(other.path.iter()).take_while(|(a, b)| a == b);
            (strength > 0).then(|| (strength, !other.is_aside || is_beside, shared.count()))
        };
        let best = all.iter().filter_map(evidence).max();
        all.iter().copied().filter(|place| best.is_some() && evidence(place) == best).collect()
    }
}

/// How well an import points at a module. 0 is not at all.
fn fit(import: &Import, module: &Module) -> usize {
    match &import.origin {
        ImportSource::Path(path) if *path == module.stem => 2,
        // An index file, such as `index.ts`, re-exports what is in its directory.
        ImportSource::Path(path) if path.ends_with("index") => {
            path.parent().is_some_and(|directory| module.stem.starts_with(directory)).into()
        }
        ImportSource::Path(path) => module.stem.starts_with(path).into(),
        ImportSource::Module(parts) => {
            let is_own =
                ["crate", "super", "self"].iter().any(|it| parts.contains(&word(it.as_bytes())));
            let is_foreign = !is_own && parts.contains(&word(b"std"));
            if is_foreign {
                0
            } else {
                parts.intersection(&module.parts).count() + usize::from(is_own)
            }
        }
    }
}
