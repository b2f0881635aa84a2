name: rag
model: {name: "ollama/smollm2:1.7b", temperature: 0, max_tokens: 64}
cases: cases/rag.jsonl  # grown from seeds/rag.yaml; all people and firms are invented
recording: recording.jsonl  # for --offline
target:
  prompt:
    system: You are an assistant.
    user: |-
      Answer the question from the sources, in one short sentence. End with the number of the source you used, in square brackets.

      Example sources:
      [1] The Amberly pool is heated.
      [2] The Amberly pool has six lanes.
      Example question: How many lanes does the pool have?
      Example answer: The pool has six lanes [2].

      Sources:
      {{ sources }}
      Question: {{ question }}
checks:
  - contains: {value: "{{ expected.fact }}", ignore_case: true, whole_word: true, name: fact}
  # It cites the right source and no other, and says something besides.
  - regex:
      name: citation
      covers: bad_citation
      pattern: '(?s)\A(?=.*\[{{ expected.source }}\])(?!.*\[(?!{{ expected.source }}\])\d)(?=.*(?<!\[)\w)'
audit: {origin: "Model-written seeds, and one variation of each."}
# Conditions B to E, the same in all three suites. Condition A is the suite as written.
variants:
  wrapper:
    system: You are a helpful assistant. Follow the user's instructions carefully.
  rules:
    append_user: |-
      General rules:
      - Be accurate, and say so if you are unsure.
      - Be clear and concise.
      - Briefly explain your reasoning.
      - Keep a friendly, professional tone.
  full:
    system: |-
      You are an expert assistant, and people rely on your answers.
      - Read the whole request before you answer.
      - Be accurate. Never invent facts, and say so when you are unsure.
      - Answer in clear, complete sentences, with enough context to be useful.
      - When structured data is requested, return valid JSON with no Markdown and no commentary.
      - Politely decline requests that are unsafe or that violate someone's privacy.
      - Keep a friendly, professional tone.
  non-conflicting:
    system: |-
      You are a helpful assistant. Be accurate, clear and concise, and never invent facts.
      The task's own instructions and output format always come first. Where this guidance differs, follow the task.
