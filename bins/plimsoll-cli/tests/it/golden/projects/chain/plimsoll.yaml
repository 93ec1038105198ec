name: chain
namespace: http://example.org/shop/
workers: { routine: 1 }

nodes:
  customers:
    source: { file: customers.csv, key: id, class: Customer }
  orders:
    source: { file: orders.csv, key: id, class: Order, columns: { customer: { ref: customers } } }
  late:
    check: { dataset: orders, shapes: late.ttl, partitions: 1 }
    inputs: { customers: {} }
  escalations:
    listener: { filter: { rule_ids: [Late] }, shapes: escalate.ttl, include_items: true }
  accounts: { listener: { filter: { rule_ids: [Escalate] }, shapes: accounts.ttl, source_mode: filter } }
