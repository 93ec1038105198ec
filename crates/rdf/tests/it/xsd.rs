//! Tests of which XML Schema literals are valid, and how their values compare.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use plimsoll_rdf::Term;
use plimsoll_rdf::vocab::xsd::NAMESPACE;
use plimsoll_rdf::xsd::Value;

#[test]
fn lexical_forms_follow_xml_schema() {
    // Each case is a datatype, its valid forms, and its invalid forms.
    let cases: &[(&str, &[&str], &[&str])] = &[
        (
            "integer",
            &[
                "0",
                "+7",
                "-007",
                "123456789012345678901234567890123456789012",
            ],
            &["", "1.0", "1.", " 1", "1e3", "+", "١"],
        ),
        (
            "decimal",
            &["1.", "+.5", "-0.0"],
            &[".", "1e3", "1,5", "1.2.3"],
        ),
        (
            "double",
            &["1e3", "-INF", "NaN", ".5E-2", "1."],
            &["inf", "nan", "e3", "1e", "Infinity"],
        ),
        ("byte", &["127", "-128"], &["128", "-129"]),
        (
            "unsignedLong",
            &["18446744073709551615", "-0"],
            &["18446744073709551616", "-1"],
        ),
        (
            "positiveInteger",
            &["999999999999999999999999999999999999999999"],
            &["0"],
        ),
        ("boolean", &["true", "0"], &["TRUE", "yes"]),
        (
            "date",
            &[
                "2024-02-29",
                "-0044-03-15",
                "12024-01-01Z",
                "2000-02-29+14:00",
            ],
            &[
                "2023-02-29",
                "1900-02-29",
                "24-01-01",
                "2024-1-1",
                "2024-01-01+14:01",
                "02024-01-01",
            ],
        ),
        (
            "dateTime",
            &["2024-01-01T24:00:00", "2024-01-01T00:00:00.000001Z"],
            &[
                "2024-01-01",
                "2024-01-01 00:00:00",
                "2024-01-01T24:00:01",
                "2024-01-01T00:00:60",
                "2024-01-01T00:00:00.",
            ],
        ),
        (
            "dateTimeStamp",
            &["2024-01-01T00:00:00Z"],
            &["2024-01-01T00:00:00"],
        ),
        ("time", &["23:59:59-05:00"], &["23:59"]),
        ("gYear", &["2024", "2024-05:00"], &["24"]),
        ("gMonthDay", &["--02-29"], &["--02-30", "02-29"]),
        ("gMonth", &["--12"], &["--13"]),
        ("gDay", &["---31"], &["--31"]),
        (
            "duration",
            &["P1Y2M3DT4H5M6.5S", "-PT0S"],
            &["P", "PT", "P1YT", "P1S", "P1M1Y", "PT.S"],
        ),
        ("dayTimeDuration", &["P1DT1M"], &["P1M"]),
        ("hexBinary", &["0aFF", ""], &["0", "0g"]),
        ("base64Binary", &["QQ==", "QUJD"], &["QQ=", "QR=="]),
        ("token", &["a b"], &[" a", "a  b"]),
    ];
    for (local, valid, invalid) in cases {
        let datatype = format!("{NAMESPACE}{local}");
        for lexical in valid.iter().chain(*invalid) {
            assert_eq!(
                Value::of(Term::typed(lexical, &datatype)).is_some(),
                valid.contains(lexical),
                "{lexical:?} as {local}"
            );
        }
    }
}

#[test]
fn values_compare_exactly_or_not_at_all() {
    let cases: &[(&str, &str, Option<Ordering>)] = &[
        (
            "integer 9007199254740993",
            "decimal 9007199254740992.9",
            Some(Greater),
        ),
        ("decimal -0.0", "int 0", Some(Equal)),
        ("decimal -1.5", "decimal -1.25", Some(Less)),
        ("decimal 0.1", "float 0.1", Some(Equal)),
        ("double NaN", "double NaN", None),
        ("integer 1", "string 1", None),
        (
            "dateTime 2024-01-01T24:00:00Z",
            "dateTime 2024-01-02T01:00:00+01:00",
            Some(Equal),
        ),
        (
            "dateTime 2024-01-01T00:00:00.5Z",
            "dateTime 2024-01-01T00:00:00.25Z",
            Some(Greater),
        ),
        (
            "dateTime 2024-01-01T12:00:00",
            "dateTime 2024-01-01T00:00:00Z",
            None,
        ),
        (
            "dateTime 2024-01-01T14:00:01",
            "dateTime 2024-01-01T00:00:00Z",
            Some(Greater),
        ),
        ("date 2024-02-29", "date 2024-03-01", Some(Less)),
        ("date 2024-01-01", "dateTime 2025-01-01T00:00:00", None),
        ("duration P1M", "duration P30D", None),
        ("duration P1M", "dayTimeDuration P32D", Some(Less)),
    ];
    for &(left, right, order) in cases {
        assert_eq!(compare(left, right), order, "{left} against {right}");
        assert_eq!(compare(right, left), order.map(Ordering::reverse));
    }
}

fn compare(left: &str, right: &str) -> Option<Ordering> {
    let left = literal(left);
    let right = literal(right);
    let left_value = Value::of(left.as_ref()).unwrap();
    let right_value = Value::of(right.as_ref()).unwrap();
    left_value.compare(&right_value)
}

/// Makes a literal from the local name of its datatype and its text, as in `integer 1`.
fn literal(text: &str) -> Term {
    let (local_name, lexical) = text.split_once(' ').unwrap();
    Term::typed(lexical, &format!("{NAMESPACE}{local_name}")).into_owned()
}
