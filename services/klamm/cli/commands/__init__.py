"""The commands: their options, their help and what they do. `klamm.cli.app` lists them."""
