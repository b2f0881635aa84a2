name: films
recording: recording.jsonl  # for --offline
target:
  python: agent.py:recommend
cases: cases.csv
checks:
  - json: {schema: films.schema.json}
  - list_shape: {length: 2, ranked_by: rank, unique: title}
  - python: checks.py:has_two_films
    covers: format_drift
audit:
  tier: core
  origin: Invented for this example.
