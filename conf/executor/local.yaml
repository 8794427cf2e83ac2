# Threads on this machine: executor.workers of them, or one a core.
name: local
