"""Code that more than one driver uses. It imports no driver."""
