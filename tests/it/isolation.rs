//! No file, and no crowd of views, harms the rest of a mount.

use std::fs;

use crate::support::{Project, eventually, is_running};

/// Kotlin's grammar reads to the end of the file for each comment that is left open.
fn spinning_text() -> String {
    format!("val x = 1\nf(\n{}", "/* ".repeat(300_000))
}

fn parsers(project: &Project) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{}/task", project.daemon())).unwrap().flatten();
    let children: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let is_parser = |id: &u32| {
        fs::read(format!("/proc/{id}/comm")).is_ok_and(|name| name == b"lensfs-parser\n")
    };
    children.split_whitespace().map(|id| id.parse().unwrap()).filter(is_parser).collect()
}

fn status_number(process: u32, field: &str) -> usize {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    value.map_or(0, |value| value.parse().unwrap())
}

#[test]
fn a_crash_or_a_spin_fails_only_its_file() {
    let aborts = format!("x = <<{}\nhi\n", "A".repeat(256));
    let project = Project::new()
        .with("a.rb", aborts)
        .with("a.kt", spinning_text())
        .with("a.go", "package a\nfunc f() {}\n")
        .mounted();
    let script =
        "for n in 1 2 3 4 5 6 7 8; do cat a.kt.@outline 2> /dev/null & done; cat a.go; wait
        cat .@error; cat a.rb.@outline || cat .@error; cat .@outline a.kt.@lines/1";
    assert_eq!(
        project.sh(script),
        "package a\nfunc f() {}
a.kt.@outline: parsing took over 5 s; use .@lines/A-B
a.rb.@outline: the parser crashed on it; use .@lines/A-B
a.go\n fn f\nleft out: 0 symbols and 0 code files; skipped 2 not parsed (a.kt, a.rb)\nval x = 1\n"
    );
}

#[test]
fn a_parse_that_blows_up_leaves_no_memory_behind() {
    let nested = format!("{}B{} x;\n", "A<".repeat(400_000), ">".repeat(400_000));
    let project = Project::new().with("a.cpp", nested).mounted();
    assert!(
        project
            .sh("cat a.cpp.@outline || cat .@error")
            .starts_with("a.cpp.@outline: parsing took over ")
    );
    let processes = parsers(&project).into_iter().chain([project.daemon()]);
    assert!(processes.map(|id| status_number(id, "VmRSS:")).sum::<usize>() < 200 << 10);
}

#[test]
fn a_parser_that_is_killed_or_stopped_is_no_fault_of_the_file() {
    let project = Project::new().with("a.go", "package a\n").mounted();
    let outline = |name: &str| {
        project.put("a.go", format!("package a\nfunc {name}() {{}}\n"));
        assert!(project.read("a.go.@outline").ends_with(&format!("2 fn {name}\n")));
    };
    let signal = |name: &str| {
        let ids: Vec<String> = parsers(&project).iter().map(u32::to_string).collect();
        project.sh(&format!("kill -{name} {}", ids.join(" ")));
    };
    outline("first");
    signal("KILL");
    outline("second");
    signal("STOP");
    project.put("a.go", "package a\nfunc third() {}\n");
    let script = "cat a.go.@outline & until grep -qs 'request_wait' /proc/$!/wchan; do sleep 0.01; done; sleep 0.1; kill $!; wait $! || cat .@error";
    assert_eq!(project.sh(script), "a.go.@outline: the reader was interrupted\n");
    project.sh(&format!(
        "kill -CONT {} || true",
        parsers(&project).iter().map(|id| format!("{id} ")).collect::<String>()
    ));
    outline("third");
}

#[test]
fn parsers_die_with_a_killed_daemon_even_in_a_spin() {
    let project = Project::new().with("a.kt", spinning_text()).mounted();
    let mut reader = project
        .command("cat")
        .arg("a.kt.@outline")
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let is_spinning = |id: &u32| {
        fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| stat.contains(") R "))
    };
    eventually(|| parsers(&project).iter().any(is_spinning));
    let doomed = [parsers(&project), vec![project.daemon()]].concat();
    project.sh(&format!("cd /; kill -KILL {}", project.daemon()));
    assert!(!reader.wait().unwrap().success());
    eventually(|| project.mountpoints().is_empty() && !doomed.iter().any(|id| is_running(*id)));
}

#[test]
fn a_crowd_of_searches_takes_few_threads() {
    let project = Project::new().with("log", "a few words\n".repeat(20_000)).mounted();
    let script = "for n in $(seq 100); do cat .@search,limit=$n/words | tail -n 1 & done | grep -c '20000 matches'";
    assert_eq!(project.sh(script), "100\n");
    assert!(status_number(project.daemon(), "Threads:") < 40);
}

#[test]
fn edits_that_wait_for_the_lock_hold_up_nothing_else_and_can_be_killed() {
    let script = r#"exec 9< "$SOURCE"; flock 9
        for n in $(seq 12); do echo $n | cat > f.@lines/1 9<&- & writers+=($!); done
        for writer in ${writers[@]}; do until grep -qs request_wait /proc/$writer/wchan; do sleep 0.01; done; done
        echo plain > g; cat g f.@lines/1 .@search,files/plain
        kill ${writers[@]}; wait ${writers[@]} 2> /dev/null || true; exec 9<&-; cat .@history f"#;
    assert_eq!(Project::new().with("f", "old\n").mounted().sh(script), "plain\nold\ng\nold\n");
}

#[test]
fn the_debug_log_tells_the_story_of_a_request() {
    let script = "LENSFS_LOG=debug lensfs run -- sh -c 'cat a.go.@outline; echo // > a.go.@lines/2' > /dev/null; cat ../state/lensfs/*/log";
    let log = Project::new().with("a.go", "package a\n\n").sh(script);
    let has_line =
        |parts: &[&str]| log.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(has_line(&["op=\"getattr\"", "a.go.@outline", "parse{", "parsed"]), "{log}");
    assert!(has_line(&["op=\"flush\"", "a.go.@lines/2", "committed"]), "{log}");
}
