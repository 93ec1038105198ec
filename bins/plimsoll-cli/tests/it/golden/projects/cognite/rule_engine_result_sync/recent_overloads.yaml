name: recent_overloads
filter: { rule_ids: [Overloaded] }
source_mode: filter
