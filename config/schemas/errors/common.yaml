# The metrics that the files beside this one give, each for its server.
format: 1

metrics:
  inference.requests.handled: {type: counter, unit: "{request}", group: requests,
    about: "Inference calls that the server answered, whatever the outcome"}
  inference.requests.failed: {type: counter, unit: "{request}", group: requests,
    about: "Calls that failed, each under one of invalid, rejected, server and aborted"}
