%YAML 1.1
---
# Shorter timeouts for Suricata, which has no active timeout and so logs a flow only when it ends.
# Name this file under `include:` at the end of suricata.yaml, or give it with --include.
#
# It has no `outputs`, since such a list would replace yours. Suricata's stock eve-log already has the types that
# edgeids reads: flow, dns, tls and dhcp. If you have changed that list, see that `flow` is still in it.
flow-timeouts:
  default: {new: 10, established: 60, closed: 0}
  tcp: {new: 10, established: 300, closed: 5}
  udp: {new: 10, established: 60}
  icmp: {new: 10, established: 30}
