//! Fuzzes the project file: its variables, its aliases, and the options of every handler. It runs
//! no job.
#![no_main]

use plimsoll::runtime::Project;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(text) = str::from_utf8(bytes) {
        parse_project(text);
    }
});

fn parse_project(text: &str) {
    // Without separators, the paths in the text stay within an empty folder.
    if text.contains(['/', '\\']) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plimsoll.yaml");
    let name_as_value = |name: &str| Some(name.to_owned());
    // An error is a fine outcome. Only a panic or a hang is a failure.
    let _ = Project::parse(&path, text, &plimsoll::registry(), &name_as_value);
}
