//! Small projects that the tests of several crates start from.

use std::fs;
use std::path::Path;

use crate::Scratch;

/// The shapes of the [`shop`]. An unknown customer is a violation, and a total over 100 a warning.
pub const SHOP_RULES: &str =
    "[] sh:targetClass :Order ; sh:property [ sh:path :customer ; sh:class :Customer ],
    [ sh:path :total ; sh:maxInclusive 100 ; sh:severity sh:Warning ] .";
/// The [`shop`]'s `orders.csv`.
pub const ALL_ORDERS: &str = "id,customer,total\no1,c1,1.50\no2,c2,2\no3,c1,999\n";
/// The [`shop`]'s orders that have no violation.
pub const GOOD_ORDERS: &str = "id,customer,total\no1,c1,1.50\no3,c1,999\n";

/// Makes a shop: the sources `customers` and `orders`, the check `quality`, and a gated `export`.
///
/// The export writes `out.csv`, and `on_failure` is its gate's policy. The order `o2` has a
/// violation, since its customer does not exist, and `o3` has a warning.
pub fn shop(on_failure: &str) -> Scratch {
    let scratch = Scratch::new(&format!(
        "customers: {{ source: {{ file: customers.csv, key: id, class: Customer }} }}
         orders: {{ source: {{ file: orders.csv, key: id, class: Order, \
             columns: {{ customer: {{ ref: customers }} }} }} }}
         quality: {{ check: {{ dataset: orders, shapes: rules.ttl }} }}
         export: {{ destination: {{ dataset: orders, file: out.csv }}, \
             inputs: {{ orders: {{ gate: {{ check: quality, on_failure: {on_failure} }} }} }} }}"
    ));
    scratch
        .write("customers.csv", "id\nc1\n")
        .write("orders.csv", ALL_ORDERS)
        .rules(SHOP_RULES);
    scratch
}

/// Makes a project that loads the source `rows` and exports it to `out/copy.csv`.
///
/// `options` are those of the source, such as `file: in.csv, key: id`.
pub fn copying(options: &str) -> Scratch {
    let scratch = Scratch::new("");
    scratch.copy_with(options);
    scratch
}

/// Copies the example project `fixtures/{name}`, and sets its clock to `time`.
pub fn example(name: &str, time: &str) -> Scratch {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    let scratch = Scratch::new("");
    for entry in fs::read_dir(fixtures.join(name)).unwrap() {
        let entry = entry.unwrap();
        if entry.path().is_file() {
            fs::copy(entry.path(), scratch.folder().join(entry.file_name())).unwrap();
        }
    }
    scratch.set_clock(time);
    scratch
}

impl Scratch {
    /// Writes the project file of [`copying`], with these options for its source.
    pub fn copy_with(&self, options: &str) -> &Self {
        self.nodes(&format!(
            "rows: {{ source: {{ {options} }} }}
             export: {{ destination: {{ dataset: rows, file: out/copy.csv }} }}"
        ))
    }

    /// Runs, asserts that a second run finds nothing to do, and returns `out/copy.csv`.
    #[track_caller]
    pub fn settled_copy(&self) -> String {
        let report = self.report();
        assert!(report.unsettled.is_empty(), "{:?}", report.unsettled);
        assert_eq!(self.run(), [""; 0]);
        self.read("out/copy.csv")
    }
}
