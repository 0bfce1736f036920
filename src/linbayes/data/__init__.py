"""From users' tables, arrays and files to blocks of numbers."""
