"""`cronce.Client` and `cronce.AsyncClient`: the operations of the command line, for Python programs."""
