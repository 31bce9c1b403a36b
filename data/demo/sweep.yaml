# The replies are recorded. `twoclocks demo` serves them from replies.jsonl and calls no model.
name: demo
cases: cases.jsonl
endpoint: {url: http://127.0.0.1:8901/v1, id: demo-recording}
params: {temperature: 0, max_tokens: 128}
variants:
  baseline: {model: HuggingFaceTB/SmolLM2-135M-Instruct}
  candidate: {model: HuggingFaceTB/SmolLM2-360M-Instruct}
scorer: number
