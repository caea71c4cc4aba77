"""engine/media, through a small C program."""
