"""Reads files, DataFrames and arrays into a `RawTable`.

`unpacking` reads a file's bytes, and `files` recognizes its format. For delimited text, `separators` finds
the separator, `delimited` splits the lines, `preamble` and `header` find where the data begins, and `rows`
and `parsing` turn the cells into columns. In this package a cell is one field of a file.
"""
