format: 1
server: vllm
