"""`klamm doctor`: looks at a cluster from outside, and says what to do about each fault."""
