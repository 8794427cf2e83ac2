# All examples in one update.
name: batch
