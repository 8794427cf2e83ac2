"""Reads files, DataFrames and arrays into a `RawTable`.

`files` recognizes a file's format. For delimited text, `separators` finds the separator, `delimited` splits
the lines, `preamble` and `header` find where the data begins, and `rows` and `parsing` turn the cells into
columns. In this package a cell is one field of a file.
"""
