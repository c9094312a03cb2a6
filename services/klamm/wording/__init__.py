"""The sentences that the command and the web page share."""
