//! Generates a plant's data: valves, their lines and their tests, with defects at random.

use serde_json::{Value, json};

use crate::State;

/// Each view, with its properties as `name:type`. A type with a capital is a relation to that view.
const VIEWS: [(&str, &str); 5] = [
    (
        "Valve",
        "tag:text size:int64 pressure:float64 open:boolean installed:timestamp due:date \
         notes:text[] data:json line:Line vendor:Vendor spare:Valve",
    ),
    ("Line", "name:text rating:float64"),
    ("Test", "valve:Valve passed:boolean"),
    ("Vendor", "name:text"),
    ("Flow", "rate:float64"),
];

/// Returns a reference to a view in the space `plant`.
pub fn view(name: &str) -> Value {
    json!({ "type": "view", "space": "plant", "externalId": name, "version": "v1" })
}

/// Returns a reference to an instance. `name` is `space:id`, or only the id for the space `site`.
pub fn id(name: &str) -> Value {
    let (space, external_id) = name.split_once(':').unwrap_or(("site", name));
    json!({ "space": space, "externalId": external_id })
}

impl State {
    /// Sets a node's properties in one [view].
    pub fn node(&mut self, name: &str, in_view: &str, properties: Value) {
        self.instances
            .put(&instance("node", name, in_view, properties));
    }

    /// Sets an edge of the type `plant/flowsTo`, in the view `Flow`.
    pub fn flow(&mut self, name: &str, from: &str, to: &str, properties: Value) {
        let mut edge = instance("edge", name, "Flow", properties);
        edge["type"] = id("plant:flowsTo");
        edge["startNode"] = id(from);
        edge["endNode"] = id(to);
        self.instances.put(&edge);
    }

    /// Adds the spaces `plant`, `site` and `shared`, and a data model with the views `Valve`,
    /// `Line`, `Test`, `Vendor` and `Flow`.
    pub fn model(&mut self) {
        for space in ["plant", "site", "shared"] {
            self.schema.put("spaces", json!({ "space": space }));
        }
        for (name, properties) in VIEWS {
            self.schema.put("views", view_definition(name, properties));
        }
        let model = json!({
            "space": "plant",
            "externalId": "Plant",
            "version": "v1",
            "views": VIEWS.map(|(name, _)| view(name)),
        });
        self.schema.put("datamodels", model);
    }

    /// Adds the [model](Self::model), `valve_count` valves, and a line for each 200 of them.
    /// With `has_neighbours`, valves also get tests, flows and a vendor. The data is the same
    /// on every call.
    pub fn estate(&mut self, valve_count: usize, has_neighbours: bool) {
        self.model();
        let mut generator = Generator {
            random: fastrand::Rng::with_seed(1),
            line_count: (valve_count / 200).max(5),
            has_vendors: has_neighbours,
        };
        for number in 0..generator.line_count {
            let name = (number % 5 != 4).then(|| format!("Line {number}"));
            self.node(
                &format!("line-{number}"),
                "Line",
                json!({ "name": name, "rating": 40.5 }),
            );
        }
        self.node("shared:acme", "Vendor", json!({ "name": "Acme" }));

        for number in 0..valve_count {
            let valve = valve_name(number);
            self.node(&valve, "Valve", generator.valve(number));
            if has_neighbours && !generator.one_in(10) {
                let test = json!({ "valve": id(&valve), "passed": !generator.one_in(8) });
                self.node(&format!("test-{number}"), "Test", test);
            }
            if has_neighbours && !generator.one_in(12) {
                let next = valve_name((number + 1) % valve_count);
                self.flow(
                    &format!("flow-{number}"),
                    &valve,
                    &next,
                    json!({ "rate": 1.5 }),
                );
            }
        }
    }
}

fn instance(instance_type: &str, name: &str, in_view: &str, properties: Value) -> Value {
    let mut instance = id(name);
    instance["instanceType"] = instance_type.into();
    instance["sources"] = json!([{ "source": view(in_view), "properties": properties }]);
    instance
}

fn container(name: &str) -> Value {
    json!({ "type": "container", "space": "plant", "externalId": name })
}

fn view_definition(name: &str, properties: &str) -> Value {
    let mut definition = view(name);
    for (property, kind) in properties
        .split(' ')
        .filter_map(|pair| pair.split_once(':'))
    {
        definition["properties"][property] = json!({
            "container": container(name),
            "containerPropertyIdentifier": property,
            "type": property_type(kind),
        });
    }
    if name == "Valve" {
        definition["properties"]["tests"] = json!({
            "connectionType": "multi_reverse_direct_relation",
            "source": view("Test"),
            "through": { "source": container("Test"), "identifier": "valve" },
            "targetsList": false,
        });
    }
    definition["usedFor"] = json!(if name == "Flow" { "edge" } else { "node" });
    definition["mappedContainers"] = json!([container(name)]);
    definition
}

fn property_type(kind: &str) -> Value {
    if kind.starts_with(char::is_uppercase) {
        json!({ "type": "direct", "list": false, "source": view(kind) })
    } else {
        json!({ "type": kind.trim_end_matches("[]"), "list": kind.ends_with("[]") })
    }
}

/// Some names need percent-encoding in an IRI.
fn valve_name(number: usize) -> String {
    if number % 40 == 7 {
        format!("valve {number}/å")
    } else {
        format!("valve-{number}")
    }
}

struct Generator {
    random: fastrand::Rng,
    line_count: usize,
    has_vendors: bool,
}

impl Generator {
    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    /// Makes a valve's properties. Each may be missing, or break a rule, by chance.
    fn valve(&mut self, number: usize) -> Value {
        // Every 50th valve has the tag of the one before it.
        let tag_number = if number % 50 == 1 { number - 1 } else { number };
        let tag = if self.one_in(30) {
            format!("v{number}")
        } else {
            format!("V-{tag_number:06}")
        };
        let tag = (!self.one_in(25)).then_some(tag);
        let size = if self.one_in(25) {
            0
        } else {
            25 * (1 + number % 8)
        };
        let pressure = if self.one_in(40) {
            json!(12)
        } else if self.one_in(20) {
            json!(55.25)
        } else {
            json!(2.0 + (number % 30) as f64)
        };
        let year = if self.one_in(30) {
            2099
        } else {
            2010 + number % 15
        };
        let notes = if self.one_in(10) {
            json!(["seal", "seal", "", "paint", "handle"])
        } else {
            json!(["seal"])
        };
        let data = json!({ "leak": number.is_multiple_of(3), "seen": [1, 2.5, null, "it's"] });
        let has_data = self.one_in(10);
        let has_line = !self.one_in(40);
        let has_vendor = self.has_vendors && self.one_in(15);
        json!({
            "tag": tag,
            "size": size,
            "pressure": pressure,
            "open": number.is_multiple_of(2),
            "installed": format!("{year}-03-01T08:00:00.000+00:00"),
            "notes": notes,
            "data": has_data.then_some(data),
            "line": has_line.then(|| id(&format!("line-{}", number % self.line_count))),
            "vendor": has_vendor.then(|| id("shared:acme")),
        })
    }
}
