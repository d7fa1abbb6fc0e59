# The calls that Dynamo's frontend handled, and those that failed.
format: 1
server: dynamo

inputs:
  calls: {family: frontend_requests_total}
  errors: {family: frontend_requests_total, select: {status: [error]}}
  invalid: {family: frontend_requests_total, select: {error_type: [validation]}}
  not_found: {family: frontend_requests_total, select: {error_type: [not_found]}}
  overloads: {family: frontend_requests_total, select: {error_type: [overload]}}
  cancellations: {family: frontend_requests_total, select: {error_type: [cancelled]}}
  # Besides the invalid ones above, this has those that were refused before their model was known.
  all_invalid: {family: frontend_failures_total, select: {class: [InvalidRequest]}}
  # This has a sample for each model before its first call.
  models: {family: frontend_model_context_length}

derived:
  inference.requests.handled:
    - count: {of: [calls], with: [models]}
    - count: {per: server, of: [all_invalid], less: [invalid]}
  inference.requests.failed:
    - count: {attributes: {error.type: invalid}, of: [invalid, not_found], with: [models, calls]}
    - count: {attributes: {error.type: invalid}, per: server, of: [all_invalid], less: [invalid]}
    - count: {attributes: {error.type: rejected}, of: [overloads], with: [models, calls]}
    - count: {attributes: {error.type: aborted}, of: [cancellations], with: [models, calls]}
    - count: {attributes: {error.type: server}, of: [errors], less: [invalid, not_found, overloads, cancellations],
        with: [models, calls]}
