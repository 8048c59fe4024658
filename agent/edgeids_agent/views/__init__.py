"""Devices and incidents as HTML. The report of a scan and the trainer's console share these templates."""
