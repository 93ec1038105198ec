name: plant
namespace: http://example.org/plant/
workers: { routine: 1 }

data_products:
  plant:
    version: 1.2.0
    instance_spaces: [north]
    rule_sets:
      valves: { version: 3.0.0, shapes: valves.ttl }

nodes:
  valves:
    source: { file: valves.csv, key: id, class: Valve, space_column: site }
  flows:
    source:
      file: flows.csv
      key: id
      space_column: site
      columns: { from: { ref: valves }, to: { ref: valves } }
      edge: { type: plant/flowsTo, start: from, end: to }
  valve_quality:
    check: { dataset: valves, data_product: plant, partitions: 1 }
