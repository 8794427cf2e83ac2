# Dask distributed: the scheduler at executor.address, or else executor.workers processes on this machine.
name: dask
address: null
checkpoint_seconds: 30  # a kill loses at most twice this
