name: extraction
model: {name: "ollama/smollm2:1.7b", temperature: 0, max_tokens: 64}
cases: cases/extraction.jsonl  # grown from seeds/extraction.yaml; all people and firms are invented
recording: recording.jsonl  # for --offline
target:
  prompt:
    system: You are an assistant.
    user: |-
      Extract the order from the message. Reply with one JSON object and nothing else. Its keys are name (the customer), item (the product) and quantity (a number).
      Format: {"name": "Ada Finch", "item": "pencils", "quantity": 10}

      Message: {{ message }}
checks:
  - json:
      name: form
      schema:
        type: object
        required: [name, item, quantity]
        additionalProperties: false
        properties: {name: {type: string}, item: {type: string}, quantity: {type: integer}}
  # Read from wherever the JSON is, so that wrong values and a wrong form fail apart.
  - json: {match: true, extract: true, name: fields}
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
