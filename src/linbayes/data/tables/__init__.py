"""Reading tables as people save them."""

from linbayes.data.tables.options import ReadOptions
from linbayes.data.tables.reading import read_batches, read_table

__all__ = ["ReadOptions", "read_batches", "read_table"]
