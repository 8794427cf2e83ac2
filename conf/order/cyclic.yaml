# The order of the data set, every epoch.
name: cyclic
