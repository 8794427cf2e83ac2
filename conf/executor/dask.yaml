# Dask distributed: the scheduler at executor.address, or else executor.workers processes on this machine.
name: dask
address: null
checkpoint_seconds: 30  # a killed command loses at most twice this much training
