# Does a cross-encoder put the relevant passage first more often than word overlap does?
# Start serve.py first: see README.md.
name: rerank
cases: cases.jsonl
endpoint: {url: http://127.0.0.1:8902/v1}
variants:
  # The function changes nothing, so it is safe to run again after a lost lease.
  overlap: {function: "baseline.py:rank", on_lost: replay}
  cross-encoder: {model: cross-encoder/ms-marco-MiniLM-L6-v2, rerank: true}
scorer: ranking
