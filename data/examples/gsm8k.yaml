# GSM8K (Cobbe et al., 2021; MIT licence): 1,319 grade-school maths problems.
# Get test.jsonl from https://github.com/openai/grade-school-math, then:
#   twoclocks sweep gsm8k.yaml --cases path/to/test.jsonl --url URL --model MODEL
name: gsm8k
cases:
  file: test.jsonl
  input: question
  expected: answer
  derive: "expected.split('####')[-1] | trim"
prompt: |-
  {{ input }}

  Work it out step by step, then end with a line that reads "Answer:" and the number.
endpoint: http://127.0.0.1:8080/v1
variants:
  baseline: {model: local}
scorer: number
