# Sorted by class, by order.column or by current loss (order.by), ascending unless order.descending.
name: sorted
