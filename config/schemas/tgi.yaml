# Hugging Face's Text Generation Inference, as of 3.3.7. It does not time the first token, and its time for
# each token includes prefill, so it gives neither TTFT nor TPOT.
format: 1
server: tgi
title: TGI

prefixes: [tgi_]
model_labels: [model_name, model]
notices:
  - text: TGI has had no request yet; its families appear with the first.
    when: {has: [batch_max_total_tokens], lacks: [request_*, queue_size, batch_current_size]}

sections:
  # These appear with the first request that succeeds.
  - with: [request_success, request_duration]
    families:
      request_success: {type: counter, to: inference.requests.finished}
      request_duration: {type: histogram, to: gen_ai.server.request.duration}
      request_queue_duration: {type: histogram, to: inference.request.queue_time}
      request_input_length: {type: histogram, to: inference.request.input_tokens,
        also: [{to: inference.tokens, take: sum, attributes: {gen_ai.token.type: input}}]}
      request_generated_tokens: {type: histogram, to: inference.request.output_tokens,
        also: [{to: inference.tokens, take: sum, attributes: {gen_ai.token.type: output}}]}

  - needs: the v2 or v3 backend
    families:
      batch_current_size: {type: gauge, to: inference.requests.running}
      queue_size: {type: gauge, to: inference.requests.waiting}
      batch_max_total_tokens: {type: gauge, to: inference.kv_cache.capacity}

# Tokens are counted only when a request ends.
stall:
  progress: [{family: batch_inference_success}]
derived:
  inference.engine.stall_time: []
