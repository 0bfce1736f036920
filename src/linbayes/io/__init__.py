"""File formats: from bytes to cells, from cells to typed columns, and back. It knows no model."""
