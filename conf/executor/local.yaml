# Threads on this machine: executor.workers of them, or one a core.
name: local
checkpoint_seconds: 30  # a kill loses at most twice this
