"""Model providers: `wire` builds a request, `client` sends it, and `classify` says what the reply means."""
