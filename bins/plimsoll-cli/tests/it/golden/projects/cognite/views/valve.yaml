view: { space: plant, external_id: Valve, version: v1 }
instance_spaces: [site]
shacl_rules: { file: valves.ttl, external_id: valves }
records: { rule_set_id: valves, rule_set_version: "1.0" }
partition_count: 1
chunk_size: 200
