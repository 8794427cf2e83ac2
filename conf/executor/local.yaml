# Threads on this machine: executor.workers of them, or one for each core.
name: local
checkpoint_seconds: 30  # a killed command loses at most twice this much training
