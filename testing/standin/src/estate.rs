//! A plant's valves, their lines and their tests, with defects planted at random.

use serde_json::{Value, json};

use crate::State;

/// Of the space `plant`.
pub fn view(name: &str) -> Value {
    json!({ "type": "view", "space": "plant", "externalId": name, "version": "v1" })
}

/// A reference to an instance in `site`, or with a `:` in the space before that.
pub fn id(name: &str) -> Value {
    let (space, name) = name.split_once(':').unwrap_or(("site", name));
    json!({ "space": space, "externalId": name })
}

impl State {
    /// Sets properties of a node in a [view].
    pub fn node(&mut self, name: &str, in_view: &str, properties: Value) {
        let mut item = id(name);
        (item["instanceType"], item["sources"]) = (
            "node".into(),
            json!([{ "source": view(in_view), "properties": properties }]),
        );
        self.instances.put(&item);
    }

    /// Sets an edge of the type `plant/flowsTo`, in the view `Flow`.
    pub fn flow(&mut self, name: &str, from: &str, to: &str, properties: Value) {
        let mut item = id(name);
        (item["instanceType"], item["sources"]) = (
            "edge".into(),
            json!([{ "source": view("Flow"), "properties": properties }]),
        );
        (item["type"], item["startNode"], item["endNode"]) =
            (id("plant:flowsTo"), id(from), id(to));
        self.instances.put(&item);
    }

    /// Adds the spaces `plant`, `site` and `shared`, and the views `Valve`, `Line`, `Test`, `Vendor` and `Flow`.
    pub fn model(&mut self) {
        ["plant", "site", "shared"]
            .into_iter()
            .for_each(|space| drop(self.schema.put("spaces", json!({ "space": space }))));
        let views = [
            (
                "Valve",
                "tag:text size:int64 pressure:float64 open:boolean installed:timestamp due:date notes:text[] data:json line:Line vendor:Vendor spare:Valve",
            ),
            ("Line", "name:text rating:float64"),
            ("Test", "valve:Valve passed:boolean"),
            ("Vendor", "name:text"),
            ("Flow", "rate:float64"),
        ];
        for (name, properties) in views {
            let (mut own, container) = (
                view(name),
                json!({ "type": "container", "space": "plant", "externalId": name }),
            );
            for (property, kind) in properties.split(' ').filter_map(|own| own.split_once(':')) {
                let kind = match kind.starts_with(char::is_uppercase) {
                    true => json!({ "type": "direct", "list": false, "source": view(kind) }),
                    false => {
                        json!({ "type": kind.trim_end_matches("[]"), "list": kind.ends_with("[]") })
                    }
                };
                own["properties"][property] = json!({ "container": container, "containerPropertyIdentifier": property, "type": kind });
            }
            if name == "Valve" {
                let through = json!({ "source": { "type": "container", "space": "plant", "externalId": "Test" }, "identifier": "valve" });
                own["properties"]["tests"] = json!({ "connectionType": "multi_reverse_direct_relation", "source": view("Test"), "through": through, "targetsList": false });
            }
            (own["usedFor"], own["mappedContainers"]) = (
                if name == "Flow" { "edge" } else { "node" }.into(),
                json!([container]),
            );
            self.schema.put("views", own);
        }
        self.schema.put("datamodels", json!({ "space": "plant", "externalId": "Plant", "version": "v1", "views": views.map(|own| view(own.0)) }));
    }

    /// Adds the [model](Self::model), so many valves, a line for each 200, and with `is_whole` their tests and flows.
    pub fn estate(&mut self, valves: usize, is_whole: bool) {
        self.model();
        let (mut random, lines) = (fastrand::Rng::with_seed(1), (valves / 200).max(5));
        let mut one_in = |count| random.u32(..count) == 0;
        (0..lines).for_each(|n| {
            self.node(
                &format!("line-{n}"),
                "Line",
                json!({ "name": (n % 5 != 4).then(|| format!("Line {n}")), "rating": 40.5 }),
            )
        });
        self.node("shared:acme", "Vendor", json!({ "name": "Acme" }));
        let name = |n: usize| {
            if n % 40 == 7 {
                format!("valve {n}/å")
            } else {
                format!("valve-{n}")
            }
        };
        for n in 0..valves {
            let tag = if one_in(30) {
                format!("v{n}")
            } else {
                format!("V-{:06}", if n % 50 == 1 { n - 1 } else { n })
            };
            let properties = json!({
                "tag": (!one_in(25)).then_some(tag),
                "size": if one_in(25) { 0 } else { 25 * (1 + n % 8) },
                "pressure": if one_in(40) { json!(12) } else { json!(if one_in(20) { 55.25 } else { 2.0 + (n % 30) as f64 }) },
                "open": n % 2 == 0,
                "installed": format!("20{}-03-01T08:00:00.000+00:00", if one_in(30) { 99 } else { 10 + n % 15 }),
                "notes": if one_in(10) { json!(["seal", "seal", "", "paint", "handle"]) } else { json!(["seal"]) },
                "data": one_in(10).then(|| json!({ "leak": n % 3 == 0, "seen": [1, 2.5, null, "it's"] })),
                "line": (!one_in(40)).then(|| id(&format!("line-{}", n % lines))),
                "vendor": (is_whole && one_in(15)).then(|| id("shared:acme")),
            });
            self.node(&name(n), "Valve", properties);
            if is_whole && !one_in(10) {
                self.node(
                    &format!("test-{n}"),
                    "Test",
                    json!({ "valve": id(&name(n)), "passed": !one_in(8) }),
                );
            }
            if is_whole && !one_in(12) {
                self.flow(
                    &format!("flow-{n}"),
                    &name(n),
                    &name((n + 1) % valves),
                    json!({ "rate": 1.5 }),
                );
            }
        }
    }
}
