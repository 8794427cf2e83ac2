# By class, by order.column or by current loss (order.by), rising unless order.descending.
name: sorted
