name: rag
recording: recording.jsonl  # for --offline
target:
  python: app.py:answer
cases: cases.jsonl
checks:
  # Was the right document found? These are skipped where there is none.
  - recall: {k: 3, ranking: output.sources, relevant: "{{ expected.sources }}"}
  - mrr: {threshold: 0.5, ranking: output.sources, relevant: "{{ expected.sources }}"}
  # Does the answer rest on it? The context is the app's `sources`.
  - supported: {path: answer}
  - citations: {path: answer}
  - abstains: {when: "{{ not expected.sources }}", path: answer}
  - rag_outcome: {value: "{{ expected.answer }}", path: answer}
audit:
  tier: rag
  origin: Invented for this example.
