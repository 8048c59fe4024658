"""Reads names and identity from packets: DNS, TLS, HTTP, DHCP, ARP, and the MAC that each address sends from."""
