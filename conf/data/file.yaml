# Your own table at data.path: delimited text, .xlsx, Parquet, .npz or .npy. See docs/data.md.
name: file
categorical: null  # columns to take as categories although they hold numbers
decimal: null      # point or comma, for a file where 1,234 could be either
sheet: null        # of a workbook with several, by name or 0-based position
