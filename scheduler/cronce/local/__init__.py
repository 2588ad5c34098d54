"""A whole cluster on one machine, for `cronce dev`."""
