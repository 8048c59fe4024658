"""What every long-running process needs: errors, counters, storage and timers."""
