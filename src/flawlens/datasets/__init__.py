"""Labelled folders as users have them: pairing, class mapping, groups, splits and the audit."""

from flawlens.datasets.dataset import Box, Dataset, Sample
from flawlens.datasets.opening import open_dataset

__all__ = ["Box", "Dataset", "Sample", "open_dataset"]
