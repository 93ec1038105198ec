//! The project file: its variables, its aliases, and the options of every handler. It runs no job.
#![no_main]

use plimsoll::runtime::Project;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    // Its paths stay within a folder that has nothing.
    if !text.contains(['/', '\\']) {
        let folder = tempfile::tempdir().unwrap();
        drop(Project::parse(
            &folder.path().join("plimsoll.yaml"),
            text,
            &plimsoll::registry(),
            &|name| Some(name.into()),
        ));
    }
});
