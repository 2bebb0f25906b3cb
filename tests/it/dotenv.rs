//! Under `--secrets`, no view, search, receipt or error gives a value of a dotenv file.

use crate::support::Project;

const FILE: &str =
    "# Local\nDB=swordfish\nexport NOTE=\"first\nswordfish\"\n#OLD=swordfish\nPORT=1\n";

#[test]
fn values_show_nowhere() {
    let names = [".env", ".env.local", "prod.env", ".envrc"];
    let project = Project::new().with("same.txt", FILE).with("target", FILE);
    names.iter().for_each(|name| project.put(&format!("app/{name}"), FILE));
    project.sh("ln -s ../target app/.env.link");
    let project = project.mounted_with("--secrets");
    // The same bytes under another name are another document.
    assert!(project.read("same.txt.@full").contains("swordfish"));
    let mut said = project.read("app/.env.link.@full");
    assert!(said.contains("2\tDB=*********\n"), "{said}");
    for name in names.map(|name| format!("app/{name}")) {
        for view in [
            "full",
            "full,json",
            "compact",
            "outline,sig",
            "lines,n/2",
            "lines,json/2-5",
            "warnings",
        ] {
            said += &project.read(&format!("{name}.@{view}"));
        }
        assert_eq!(project.read(&format!("{name}.@lines/1")), "# Local\n");
        let refusal = project.sh(&format!("fails cat {name}.@lines/2; cat .@error"));
        assert!(refusal.contains("value in a dotenv file"), "{refusal}");
        let edit = |view: &str, request: &str| project.write(&format!("{name}.@{view}"), request);
        said += &edit("edit", r#"{"old":"DB=swordfisk","content":""}"#).unwrap_err();
        said += &edit("edit", r#"{"old":"O","content":""}"#).unwrap_err();
        said += &edit("edit,dry-run", r#"{"old":"PORT","content":"P"}"#).unwrap();
        said += &edit("lines/1", "NEW=swordfish\n").unwrap();
        said += &project.sh(&format!(
            "fails cat .@diff; cat .@error .@edit .@diff,json {name}.@diff,json .@history"
        ));
        said += &project.write(".@undo", "last").unwrap();
    }
    let step = |old: &str, new: &str| {
        format!("--- a/app/.env\n+++ b/app/.env\n@@ -2 +2 @@\n-{old}\n+{new}\n")
    };
    let series = step("DB=swordfish", "D=swordfish") + &step("D=swordfisk", "D=1");
    said += &project.write(".@edit", series).unwrap_err();
    let renaming = "diff --git a/app/.env b/app/moved\nrename from app/.env\nrename to app/moved\n--- a/app/.env\n+++ b/app/moved\n@@ -6 +6 @@\n-PORT=1\n+PORT=swordfish\n";
    said += &(project.write(".@edit", renaming).unwrap() + &project.read(".@diff,json"));
    said += &project.write(".@undo", "last").unwrap();
    for view in [
        "search,context=9/DB",
        "search,json,smart/OLD",
        "search,regex/.+",
        "refs/DB",
        "def/DB",
        "outline",
    ] {
        said += &project.read(&format!("app/.@{view}"));
    }
    assert!(!said.contains("swordfish") && !said.contains("first"), "{said}");
    assert_eq!(project.read("app/.@search,files/sword"), "");
    assert_eq!(project.read(".@warnings,secrets"), "");
    assert_eq!(project.read("app/.env.@lines,force/2"), "DB=swordfish\n");
}

#[test]
fn a_receipt_that_was_saved_unmasked_is_not_shown() {
    let project = Project::new().with(".env", FILE);
    assert!(
        project
            .sh("echo '# New' | lensfs edit .env.@lines/1; lensfs cat .@edit")
            .contains("swordfish")
    );
    assert!(!project.sh("lensfs cat --secrets .@edit .@diff,json").contains("swordfish"));
}
