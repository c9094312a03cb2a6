"""Only an old module name is kept here. The driver is in `klamm.executor.drivers.docker`."""
