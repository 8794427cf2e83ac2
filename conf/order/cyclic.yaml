# Row order, every epoch.
name: cyclic
