# 1,797 handwritten digits of 8×8 pixels, ten classes.
name: digits
