"""The port numbers that several parts treat specially."""

DNS_PORT = 53
HTTP_PORT = 80
NTP_PORT = 123
HTTPS_PORT = 443
WEB_PORTS = (HTTP_PORT, HTTPS_PORT)
FIRST_HIGH_PORT = 1024  # Those below it are reserved for services.
FIRST_EPHEMERAL_PORT = 32768
