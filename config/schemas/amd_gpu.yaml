# AMD's device metrics exporter, from its documentation. This schema has not been run against a GPU.
format: 1
server: amd_gpu
title: AMD's device metrics exporter

prefixes: ["", amd_]
shares_page: true
signs:
  - families: [gpu_energy_consumed, gpu_gfx_activity, gpu_used_vram, gpu_package_power, gpu_power_usage,
      amd_gpu_*]
    labels: [gpu_id, card_model]
    priority: -1

labels: {pod: k8s.pod.name, namespace: k8s.namespace.name, container: k8s.container.name}
copies: [serial_number, "card_*", hostname, gpu_uuid, gpu_compute_partition_type, gpu_memory_partition_type,
  driver_version, vbios_version, cluster_name, "job_*"]
shares: [gpu_partition_id]

sections:
  # The first partition speaks for the whole board, and the others read 0.
  - optional: true
    families:
      gpu_energy_consumed: {type: gauge, as: counter, to: hw.energy, scale: 1e-6, inherits: true,
        labels: {gpu_id: hw.id}, attributes: {hw.type: gpu}, select: &board {gpu_partition_id: ["0", NA, ""]}}
      gpu_power_usage: {type: gauge, to: hw.power, labels: {gpu_id: hw.id}, attributes: {hw.type: gpu}, select: *board}
      gpu_package_power: {type: gauge, to: hw.power, labels: {gpu_id: hw.id}, attributes: {hw.type: gpu},
        select: *board}
      gpu_average_package_power: {type: gauge, to: hw.power, labels: {gpu_id: hw.id}, attributes: {hw.type: gpu},
        select: *board}
      gpu_gfx_activity: {type: gauge, to: hw.gpu.utilization, scale: 0.01, labels: {gpu_id: hw.id}, select: *board}

  - optional: true
    families:
      gpu_used_vram: {type: gauge, to: hw.gpu.memory.usage, scale: 1048576, labels: {gpu_id: hw.id}}
      gpu_total_vram: {type: gauge, to: hw.gpu.memory.limit, scale: 1048576, labels: {gpu_id: hw.id}}
