name: sources
workers: { routine: 1 }

nodes:
  events:
    command:
      shell: |
        test "$PLIMSOLL_STREAM" = north || test -e south-is-up
        echo "fetching $PLIMSOLL_STREAM" >&2
        printf 'id,level\ne1,3\n' > "$PLIMSOLL_OUTPUT"
      streams: [north, south]
      incremental: { start: 2021-01-01 }
      output: { key: id }
  tickets:
    source:
      http:
        url: ${API_URL}
        query: { from: "{from}", to: "{to}" }
        incremental: { start: 2021-01-01 }
      key: id
    trigger: manual
  report:
    command:
      shell: echo '{"reads":["events"]}' > "$PLIMSOLL_REPORT"
    trigger: manual
  prices:
    source: { file: prices.csv, key: id }
