# The calls that TGI handled, and those that failed.
format: 1
server: tgi

inputs:
  successes: {family: request_success}
  failures: {family: request_failure}
  invalid: {family: request_failure, select: {err: [validation, template]}}
  overloads: {family: request_failure, select: {err: [overloaded]}}
  dropped: {family: request_failure, select: {err: [dropped]}}
  # This has a sample before the first call.
  capacity: {family: batch_max_total_tokens}

derived:
  inference.requests.handled:
    - count: {of: [successes, failures], with: [capacity]}
  inference.requests.failed:
    - count: {attributes: {error.type: invalid}, of: [invalid], with: [capacity, successes, failures]}
    - count: {attributes: {error.type: rejected}, of: [overloads], with: [capacity, successes, failures]}
    - count: {attributes: {error.type: aborted}, of: [dropped], with: [capacity, successes, failures]}
    - count: {attributes: {error.type: server}, of: [failures], less: [invalid, overloads, dropped],
        with: [capacity, successes]}
