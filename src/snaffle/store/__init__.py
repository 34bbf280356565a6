"""The database of runs and their traces, which lies outside the project."""

from snaffle.store.database import Store, state_folder
from snaffle.store.journal import Journal
from snaffle.store.records import Sample, Step, Stop

__all__ = ["Journal", "Sample", "Step", "Stop", "Store", "state_folder"]
