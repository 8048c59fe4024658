%YAML 1.1
---
# Merge into suricata.yaml. Suricata has no active timeout, so a long flow is logged only when it ends.
flow-timeouts:
  default: {new: 10, established: 60, closed: 0}
  tcp: {new: 10, established: 300, closed: 5}
  udp: {new: 10, established: 60}
  icmp: {new: 10, established: 30}
outputs:
  - eve-log:
      enabled: yes
      filename: eve.json
      types: [flow]
