pub fn is_due(_: &crate::History) -> bool {
    false
}
pub fn run(_: &crate::History) -> crate::Result<()> {
    Ok(())
}
pub fn legacy_name(_: &std::path::Path) -> std::path::PathBuf {
    "x".into()
}
