# What promptfoo does in its own way, in one config. benchmarks/promptfoo_import.py runs both tools on it.
prompts:
  - file://prompts.txt
  - {id: "file://chat.json", label: chat}
  - "Facts: {{ facts }}; {{ facts | dump }}; {% if none_yet %}empty is true{% endif %}; {{ size }} {{ topic }}"
providers:
  - id: openai:chat:small
    config: {apiBaseUrl: "http://127.0.0.1:1/v1", apiKey: not-to-be-copied, max_tokens: 50}
assertionTemplates:
  humble: {type: not-icontains, value: as an AI}
defaultTest:
  vars: {tone: plain}
  assert:
    - $ref: "#/assertionTemplates/humble"
tests:
  - description: lists expand
    vars: {topic: [Owls, Cod], tone: [plain, "very {{ topic }}"]}
    assert: [{type: contains, value: "{{ topic }}"}, {type: contains, value: "{{ tone }}"}]
  - vars: {topic: Sums, facts: [1, 2], none_yet: [], size: 2.0, id: 7, expected: Four}
    assert: [{type: equals, value: "{{ expected }}"}]
  - vars: {topic: Weights}
    threshold: 0.7
    assert:
      - {type: icontains, value: Light}
      - {type: contains, value: Heavy, weight: 3}
      - {type: contains, value: Idle, weight: 0}
  - vars: {topic: "file://topic.txt"}
    assert:
      - {type: starts-with, value: "{{ topic }}"}
      - type: assert-set
        threshold: 0.5
        assert: [{type: contains-all, value: 'One, "Two, three"'}, {type: is-json}]
  - vars: {topic: Ends}
    assert: [{type: regex, value: '[\w-]+ \d{2}$'}, {type: not-regex, value: '^\s'}]
  - vars: {topic: Objects, facts: {a: 1}}
    assert: [{type: equals, value: {a: [1, true]}}]
  - vars: {topic: Schemas}
    assert: [{type: contains-json, value: {type: object, required: [answer]}}]
  - vars: {topic: Scripts}
    assert:
      - {type: javascript, value: "output.includes('Yes') || output.length < 3"}
      - {type: javascript, value: "output.split(' ').length <= 3"}
  - vars: {topic: Kindness}
    assert: [{type: llm-rubric, value: "Is kind about {{ topic }}"}, {type: word-count, value: {max: 5}}]
  - vars: {topic: Nothing}
  - file://tests.csv
