# The calls that Triton handled, and those that failed. It counts no request that it finds invalid.
format: 1
server: triton

sections:
  - families:
      nv_inference_request_success: {to: inference.requests.handled, frozen_without: nv_inference_request_duration_us}
      nv_inference_request_failure:
        to: inference.requests.handled
        adds: true
        shares: [reason]
        frozen_without: nv_inference_request_duration_us
        also:
          - {to: inference.requests.failed, attributes: {error.type: rejected}, select: {reason: [REJECTED]},
            since: 2.48.0, frozen_without: nv_inference_request_duration_us}
          - {to: inference.requests.failed, attributes: {error.type: aborted}, select: {reason: [CANCELED]},
            since: 2.48.0, frozen_without: nv_inference_request_duration_us}
          # Older releases give no reason.
          - {to: inference.requests.failed, attributes: {error.type: server}, select: {reason: [BACKEND, OTHER, ""]},
            frozen_without: nv_inference_request_duration_us}
