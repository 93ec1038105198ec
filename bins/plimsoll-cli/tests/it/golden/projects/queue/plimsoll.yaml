name: queue
workers: { routine: 1 }

nodes:
  first:
    command: { run: ["true"] }
  windows:
    command:
      run: [echo, id]
      incremental: { start: 2021-01-01 }
      output: { key: id }
  events:
    source: { push: true, key: id, columns: { amount: decimal } }
