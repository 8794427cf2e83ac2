# Your own table at data.path: delimited text, .xlsx, Parquet or another format in docs/data.md.
name: file
categorical: null  # columns to take as categories although they hold numbers
decimal: null      # point or comma, for a file where 1,234 could be either
sheet: null        # the sheet of a workbook that has several, by name or 0-based position
