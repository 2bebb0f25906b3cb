//! A project is one text, in which `== PATH` begins each file.

mod edits;
mod meanings;
mod sorting;

use crate::testing::Scratch;

fn files(project: &str) -> Vec<(&str, &str)> {
    project.split("== ").skip(1).map(|file| file.split_once('\n').unwrap()).collect()
}

/// The project as it is, and as Windows would save it.
fn forms(project: &str) -> [Scratch; 2] {
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let windows: Vec<(&str, String)> =
        files(project).iter().map(|it| (it.0, saved(it.1))).collect();
    let windows: Vec<(&str, &str)> = windows.iter().map(|(path, text)| (*path, &**text)).collect();
    [Scratch::new(&files(project)), Scratch::new(&windows)]
}
