# All people and brands in the cases and the database are invented.
name: influencers-ko
recording: recordings/ko.jsonl  # for --offline --split test
target:
  python: app/agent.py:recommend
cases: cases.ko.jsonl
evidence: evidence.py:collect
checks:
  - python: metrics.py:evidence_coverage
    threshold: 0.6
  - python: metrics.py:semantic_relevance
    threshold: 0.2
    covers: wrong_answer
  - python: metrics.py:groundedness
    threshold: 0.66
  - python: metrics.py:competitor_check
  # The averages above let one invented name through beside two real ones. The checks below do not.
  - python: metrics.py:exactly_three
    covers: format_drift
  - python: metrics.py:nobody_invented
    covers: hallucination
  - grounded
  - language: ko
audit:
  tier: agentic
  origin: Invented for this example.
