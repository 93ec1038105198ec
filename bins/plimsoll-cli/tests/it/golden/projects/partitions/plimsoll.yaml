name: days
workers: { routine: 1 }

nodes:
  orders:
    source: { file: orders.csv, key: id, columns: { total: decimal, placed: timestamp } }
    partition: { by: day, column: placed }
  revenue:
    model: { key: day, sql: "SELECT :execution_date AS day, sum(total) AS total FROM orders" }
    partition: { by: day }
    inputs:
      orders:
        invalidate: { if_older_than: 7 days, then: never, else: { cooldown: 2 hours } }
  report:
    destination: { dataset: revenue, file: out/revenue.csv }
    inputs:
      revenue: { completeness: true }
