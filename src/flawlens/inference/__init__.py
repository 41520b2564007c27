"""The one path from a scan to its findings."""
