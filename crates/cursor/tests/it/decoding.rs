//! Each case of decoding, on cursors such as a service would declare.

use std::error::Error;

use plimsoll_contract::{JobError, NodeState};
use plimsoll_cursor::pull::PullCursor;
use plimsoll_cursor::{
    Cursor, CursorError, JobCheckpoint, StreamCursors, decode, decode_for_node, decode_strict,
    encode,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Token(String);

impl Cursor for Token {
    const KIND: &str = "token";
}

/// Version 1 was a bare page number.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Offset {
    rows: u64,
}

impl Cursor for Offset {
    const KIND: &str = "offset";
    const VERSION: u32 = 2;

    fn upgrade(_version: u32, fields: Value) -> serde_json::Result<Self> {
        let pages: u64 = serde_json::from_value(fields)?;
        Ok(Self { rows: pages * 100 })
    }
}

fn offset(stored: Value) -> Result<Option<Offset>, CursorError> {
    decode(Some(stored))
}

#[test]
fn nothing_stored_is_a_first_run() {
    assert_eq!(decode::<Offset>(None).unwrap(), None);
    assert_eq!(decode_strict::<Offset>(None).unwrap(), None);
    assert_eq!(offset(Value::Null).unwrap(), None);
}

#[test]
fn tags_go_beside_the_fields_and_anything_else_is_wrapped() {
    let stored = encode(&Offset { rows: 5 }).unwrap();
    assert_eq!(
        stored,
        json!({ "$kind": "offset", "$version": 2, "rows": 5 })
    );
    assert_eq!(offset(stored).unwrap(), Some(Offset { rows: 5 }));

    let stored = encode(&Token("a".into())).unwrap();
    assert_eq!(
        stored,
        json!({ "$kind": "token", "$version": 1, "$value": "a" })
    );
    assert_eq!(decode(Some(stored)).unwrap(), Some(Token("a".into())));
}

#[test]
fn a_stream_may_have_the_name_of_a_tag() {
    let mut cursors = StreamCursors::default();
    cursors.set_raw("$kind", json!("north"));
    let stored = encode(&cursors).unwrap();
    assert_eq!(decode(Some(stored)).unwrap(), Some(cursors));
}

#[test]
fn an_older_or_untagged_cursor_is_upgraded() {
    let tagged = json!({ "$kind": "offset", "$version": 1, "$value": 3 });
    assert_eq!(offset(tagged).unwrap(), Some(Offset { rows: 300 }));
    assert_eq!(offset(json!(3)).unwrap(), Some(Offset { rows: 300 }));

    let without_upgrade = json!({ "$kind": "token", "$version": 0, "$value": "a" });
    let error = decode::<Token>(Some(without_upgrade)).unwrap_err();
    assert!(error.to_string().ends_with("no upgrade from version 0"));
}

#[test]
fn a_newer_cursor_is_refused() {
    let error = offset(json!({ "$kind": "offset", "$version": 3, "rows": 5 })).unwrap_err();
    assert_eq!(
        JobError::from(error).to_string(),
        "the stored cursor `offset` has version 3, which is newer than the version 2 that this \
         program reads; run the newer release that stored it"
    );
}

#[test]
fn another_kind_is_a_fresh_start_unless_decoding_is_strict() {
    let others = [
        encode(&Token("a".into())).unwrap(),
        json!({ "reading": null, "through": null }),
        json!("060e45fcf0780d88d778241eae11bb8d"),
    ];
    for other in others {
        assert_eq!(offset(other.clone()).unwrap(), None, "{other}");
        let strict = decode_strict::<Offset>(Some(other));
        assert!(matches!(strict, Err(CursorError::OtherKind { .. })));
    }
}

#[test]
fn an_untagged_token_that_looks_like_a_digest_is_kept() {
    let text = "060e45fcf0780d88d778241eae11bb8d";
    assert_eq!(decode(Some(json!(text))).unwrap(), Some(Token(text.into())));
}

#[test]
fn a_damaged_cursor_fails_permanently_with_its_cause_and_a_remedy() {
    let damaged = [
        json!({ "$kind": "offset", "$version": 2, "rows": "five" }),
        json!({ "$kind": "offset", "$version": 2, "row": 5 }),
        json!({ "$kind": "offset", "$version": "2", "rows": 5 }),
        json!({ "$kind": "offset", "rows": 5 }),
    ];
    for stored in damaged {
        let error = offset(stored).unwrap_err();
        let cause = error.source().unwrap().to_string();

        let failure = JobError::from(error);
        assert!(!failure.is_temporary());
        assert_eq!(
            failure.to_string(),
            format!(
                "the stored cursor `offset` is damaged: {cause}; {}",
                Offset::REMEDY
            )
        );
    }
}

#[test]
fn an_unrecognized_value_is_an_error_for_a_node_that_was_not_edited() {
    let stored = json!({ "page": 3 });
    let decoded = offset(stored.clone());
    assert!(matches!(decoded, Err(CursorError::Unrecognized { .. })));

    let logic = Default::default();
    let for_node = decode_for_node::<Offset>(Some(stored), &logic, || Ok(NodeState::default()));
    assert!(for_node.is_err());
}

#[test]
fn after_an_edit_only_unrecognized_streams_are_reset() {
    let mut cursors = StreamCursors::default();
    cursors.set("good", &PullCursor::default()).unwrap();
    cursors.set_raw("raw", json!(7));
    cursors.set_raw("damaged", json!({ "reading": null, "watermark": "soon" }));
    assert!(cursors.get::<PullCursor>("raw").is_err());

    cursors.reset_unrecognized::<PullCursor>();

    assert!(cursors.get::<PullCursor>("good").unwrap().is_some());
    assert!(cursors.get::<PullCursor>("raw").unwrap().is_none());
    assert!(cursors.contains("raw"));
    assert!(cursors.get::<PullCursor>("damaged").is_err());
}

#[test]
fn the_latest_checkpoint_of_the_same_work_counts_and_a_damaged_one_is_an_error() {
    let tagged = JobCheckpoint {
        work: "letters".into(),
        number: 10,
        value: json!("j"),
    };
    let mut texts = vec![
        tagged.to_text().unwrap(),
        r#"["letters",9,"i"]"#.into(),
        r#"["parcels",11,"k"]"#.into(),
    ];
    assert_eq!(
        JobCheckpoint::latest(&texts, "letters").unwrap(),
        Some(tagged)
    );
    assert_eq!(JobCheckpoint::latest(&texts, "cards").unwrap(), None);

    texts.push("[".into());
    assert!(JobCheckpoint::latest(&texts, "letters").is_err());
}
