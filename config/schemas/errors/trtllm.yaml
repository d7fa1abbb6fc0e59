# The calls that trtllm-serve handled, and those that failed.
format: 1
server: trtllm

# The early builds, which have no prefix, count no errors.
inputs:
  ended: {family: trtllm_request_success_total, prefixed: false}
  cancellations: {family: trtllm_request_success_total, prefixed: false, select: {finished_reason: [cancelled]}}
  errors: {family: request_error_total}
  client_errors: {family: request_error_total,
    select: {http_code: ["400", "401", "403", "404", "405", "408", "409", "413", "415", "422"]}}
  rejections: {family: request_error_total, select: {http_code: ["429", "503"]}}

derived:
  inference.requests.handled:
    - count: {of: [ended, errors]}
  inference.requests.failed:
    - count: {attributes: {error.type: invalid}, of: [client_errors], with: [ended, errors]}
    - count: {attributes: {error.type: rejected}, of: [rejections], with: [ended, errors]}
    - count: {attributes: {error.type: server}, of: [errors], less: [client_errors, rejections], with: [ended]}
    - count: {attributes: {error.type: aborted}, of: [cancellations]}
