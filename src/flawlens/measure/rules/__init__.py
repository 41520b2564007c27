"""Acceptance rules: limits on the flaws of an image, which turn findings into a verdict."""
