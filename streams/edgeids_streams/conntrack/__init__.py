"""Reads flows from the Linux kernel's connection tracking: netlink messages, their entries, then flow records."""
