# NVIDIA's DCGM exporter, from its source at 4.8.2. This schema has not been run against a GPU.
format: 1
server: dcgm
title: DCGM exporter

prefixes: [DCGM_FI_]
shares_page: true
signs:
  - {families: [DCGM_FI_*], priority: -1}

labels: {pod: k8s.pod.name, namespace: k8s.namespace.name, container: k8s.container.name, pod_uid: k8s.pod.uid,
  pod_name: k8s.pod.name, pod_namespace: k8s.namespace.name, container_name: k8s.container.name}
# A board that is split or shared is listed for each of its parts.
copies: [gpu, pci_bus_id, device, modelName, Hostname, hostname, "DCGM_FI_*", GPU_I_ID, GPU_I_PROFILE, vgpu]

sections:
  - optional: true
    families:
      DEV_TOTAL_ENERGY_CONSUMPTION: {type: counter, to: hw.energy, scale: 1e-3, inherits: true,
        labels: {UUID: hw.id}, attributes: {hw.type: gpu}}
      DEV_POWER_USAGE: {type: gauge, to: hw.power, labels: {UUID: hw.id}, attributes: {hw.type: gpu}}
      DEV_GPU_UTIL: {type: gauge, to: hw.gpu.utilization, scale: 0.01, labels: {UUID: hw.id}}
      # Each MIG instance has memory of its own.
      DEV_FB_USED:
        type: gauge
        to: hw.gpu.memory.usage
        scale: 1048576
        labels: {UUID: hw.id}
        shares: [GPU_I_ID]
        also:
          - {to: hw.gpu.memory.limit, scale: 1048576, labels: {UUID: hw.id}, shares: [GPU_I_ID],
            beside: [DEV_FB_FREE]}
      DEV_FB_FREE: {type: gauge, to: hw.gpu.memory.limit, adds: true, scale: 1048576, labels: {UUID: hw.id},
        shares: [GPU_I_ID], beside: [DEV_FB_USED]}
      DEV_FB_RESERVED: {type: gauge, to: hw.gpu.memory.limit, adds: true, scale: 1048576, labels: {UUID: hw.id},
        shares: [GPU_I_ID], beside: [DEV_FB_FREE]}
