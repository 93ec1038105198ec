//! PostgreSQL as the store.

use super::url;
use crate::stores::is_whole_and_goes_on;
use crate::{edit, example, plimsoll};

#[test]
fn a_store_moves_from_sqlite_and_its_backup_is_whole() {
    let [moved, restored] = [(); 2].map(|()| example("stores/format-1"));
    let store = format!("store: '{}&schema=moved'", url("PLIMSOLL_ADMIN_URL", "postgres"));
    edit(&moved.path().join("plimsoll.yaml"), "store: state.db", &store);
    assert!(
        ["store check", "store backup copy.db"]
            .iter()
            .all(|line| plimsoll(moved.path(), line).err.contains("no store there"))
    );
    for line in ["store restore state.db", "store backup copy.db"] {
        let ran = plimsoll(moved.path(), line);
        assert_eq!(ran.status, 0, "{}", ran.err);
    }
    std::fs::copy(moved.path().join("copy.db"), restored.path().join("state.db")).unwrap();
    [moved, restored].iter().for_each(|folder| is_whole_and_goes_on(folder.path()));
}
