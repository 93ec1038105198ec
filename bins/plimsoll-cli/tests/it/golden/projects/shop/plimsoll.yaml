name: shop
namespace: http://example.org/shop/
workers: { routine: 1 }
notifications:
  daily_summary: never
  slack: [{ webhook: "${SLACK_URL}" }]

nodes:
  customers:
    source: { file: customers.csv, key: id, class: Customer }
  orders:
    source:
      file: orders/*.csv
      mode: changes
      key: id
      class: Order
      columns: { customer: { ref: customers }, total: decimal }

  order_quality:
    check:
      dataset: orders
      shapes: rules.ttl
      partitions: 2
      checks:
        - { column: total, min: 0 }
        - { column: status, values: [open, shipped] }
        - volume_change: 90%
        - { sql: SELECT id FROM orders WHERE total > 400, name: Within the limit }

  clean_orders:
    destination: { dataset: orders, file: out/orders.csv }
    inputs:
      orders: { gate: { check: order_quality, on_failure: quarantine } }
  strict_orders:
    destination: { dataset: orders, file: out/strict.jsonl }
    inputs:
      orders: { gate: { check: order_quality, on_failure: block } }
  hook:
    destination: { dataset: orders, webhook: { url: "${HOOK_URL}" } }
    inputs:
      orders: { gate: { check: order_quality, on_failure: warn } }
