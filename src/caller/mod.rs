//! Which caller a process is: whose steps it makes, and whose receipts and errors it reads.

mod sessions;

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::OnceLock;
use std::time::UNIX_EPOCH;

use crate::lineage::Lineage;

pub const CALLER_VARIABLE: &str = "LENSFS_CALLER";
/// The name of the enclosing run. A `LENSFS_CALLER` that equals it was inherited, and not given.
const RUN_VARIABLE: &str = "LENSFS_RUN";

/// Set if this process is a `lensfs run`.
static RUN: OnceLock<String> = OnceLock::new();

pub fn caller_of(thread: u32) -> String {
    caller_in(Lineage::of_thread(thread).as_deref())
}

/// The nearest `LENSFS_CALLER` from a process upwards, else this run, else its session. `None` is a
/// process that cannot be seen.
pub fn caller_in(lineage: Option<&Lineage>) -> String {
    let run = RUN.get();
    let named = lineage.and_then(|lineage| {
        // An orphan of this run may have been adopted by a process of an outer one.
        let above = lineage.upwards().skip(1).take_while(|it| run.is_none() || it.is_newer());
        std::iter::once(lineage).chain(above).find_map(Lineage::named_caller)
    });
    named.or(run.map(String::as_str)).map_or_else(|| sessions::caller_in(lineage), String::from)
}

/// Makes this process a run, with `command` in it, and gives the run's name.
///
/// A descendant that has lost the variable is known by ours, and `/proc` shows only what a process
/// was started with. So a run that needs a new name first starts itself again with one.
pub fn begin_run(command: &mut Command) -> &'static str {
    let given = std::env::var_os(CALLER_VARIABLE)
        .filter(|name| !name.is_empty() && std::env::var_os(RUN_VARIABLE).as_ref() != Some(name));
    let name = given.unwrap_or_else(|| {
        let name = new_name();
        // If that fails, the command still gets the name.
        let _ = start_again_as(&name);
        name.into()
    });
    command.env(CALLER_VARIABLE, &name).env(RUN_VARIABLE, &name);
    RUN.get_or_init(|| name.to_string_lossy().into())
}

/// Runs this command anew in this process, as the same run.
pub fn start_again() -> std::io::Result<()> {
    RUN.get().map_or(Ok(()), |name| start_again_as(name))
}

fn start_again_as(name: &str) -> std::io::Result<()> {
    // By `/proc/self/exe`, `ps` would show it as `exe`.
    let (mut again, mut words) = (Command::new(std::env::current_exe()?), std::env::args_os());
    again.arg0(words.next().unwrap_or_default()).args(words);
    Err(again.env(CALLER_VARIABLE, name).env_remove(RUN_VARIABLE).exec())
}

/// Runs in different pid namespaces can have one process id.
fn new_name() -> String {
    let milliseconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    format!("run-{}-{milliseconds}", std::process::id())
}
