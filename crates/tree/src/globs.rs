//! The globs that users give, to `--hide` and `--protect` and to `,glob=`.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// One glob, written like a line of `.gitignore`, with `{a,b}` for choices.
pub struct Glob {
    /// As the user wrote it.
    pub written: String,
    /// It starts with `!`.
    pub is_negated: bool,
    /// It ends with `/`.
    only_directories: bool,
    compiled: globset::Glob,
}

/// Globs in their order. A later one overrides an earlier one.
pub struct GlobList {
    globs: Vec<Glob>,
    matcher: GlobSet,
}

impl Glob {
    /// With a `/` before its end it starts at the root, and else it fits at any depth.
    pub fn new(written: &str) -> Result<Glob, globset::Error> {
        Glob::with_pattern(written, Glob::body(written).trim_matches('/'))
    }

    /// Without its `!`.
    pub(crate) fn body(written: &str) -> &str {
        written.strip_prefix('!').unwrap_or(written)
    }

    /// `pattern` stands for the names in `written`, and has no `/` at either end.
    pub(crate) fn with_pattern(written: &str, pattern: &str) -> Result<Glob, globset::Error> {
        let is_anchored = written.trim_end_matches('/').contains('/');
        let pattern = if is_anchored { pattern.into() } else { format!("**/{pattern}") };
        let mut builder = GlobBuilder::new(&pattern);
        Ok(Glob {
            written: written.into(),
            is_negated: written.starts_with('!'),
            only_directories: written.ends_with('/'),
            compiled: builder.literal_separator(true).empty_alternates(true).build()?,
        })
    }
}

impl GlobList {
    pub fn new(globs: Vec<Glob>) -> Result<GlobList, globset::Error> {
        let mut matcher = GlobSetBuilder::new();
        for glob in &globs {
            matcher.add(glob.compiled.clone());
        }
        Ok(GlobList { globs, matcher: matcher.build()? })
    }

    pub fn globs(&self) -> &[Glob] {
        &self.globs
    }

    /// The last glob that fits the path itself.
    pub fn last_fitting(&self, path: &Path, is_dir: bool) -> Option<&Glob> {
        Some(&self.globs[self.last_index(path, is_dir)?])
    }

    /// The last glob that fits the path, or a directory above it.
    pub fn last_covering(&self, path: &Path, is_dir: bool) -> Option<&Glob> {
        if self.globs.is_empty() {
            return None;
        }
        let paths = path.ancestors().take_while(|path| !path.as_os_str().is_empty()).enumerate();
        let fitting =
            paths.filter_map(|(height, path)| self.last_index(path, is_dir || height > 0));
        Some(&self.globs[fitting.max()?])
    }

    fn last_index(&self, path: &Path, is_dir: bool) -> Option<usize> {
        let applies = |index: &usize| is_dir || !self.globs[*index].only_directories;
        self.matcher.matches(path).into_iter().filter(applies).max()
    }
}
