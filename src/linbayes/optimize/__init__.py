"""One descent loop, with its directions and step rules."""
