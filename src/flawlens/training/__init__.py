"""From a data set to a model folder."""

import os

# Read when torch is imported. By default its threads spin for so long after each operation that, with one core taken
# by another program, a step takes tens of times longer.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")
