# llama.cpp's llama-server. It has no histogram and no count of requests, so it gives no latency percentiles.
format: 1
server: llamacpp
title: llama.cpp

prefixes: ["llamacpp:"]
model_labels: [model_name, model]
switches:
  - {advice: Start llama-server with --metrics., main: true}

sections:
  - families:
      requests_processing: {type: gauge, to: inference.requests.running}
      requests_deferred: {type: gauge, to: inference.requests.waiting}
      # This moves only when a request ends.
      tokens_predicted_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: output}}
      # Unlike vLLM's count, this leaves out the tokens that the cache supplied.
      prompt_tokens_total: {type: counter, to: inference.tokens, attributes: {gen_ai.token.type: input}}
      prompt_tokens_cached_total: {type: counter, to: inference.prefix_cache.hits, optional: true}

stall:
  progress: [{family: n_decode_total}]
derived:
  inference.engine.stall_time: []
