name: overloads
filter: { rule_ids: [Overloaded] }
