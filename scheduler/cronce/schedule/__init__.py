"""When things are due. Pure: time is an argument, in seconds since the Unix epoch."""
