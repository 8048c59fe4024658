"""Responders: one policy, enforced on OpenFlow switches or in nftables."""
