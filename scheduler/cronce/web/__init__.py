"""The HTTP face of a node: the dashboard, the API, metrics and health. Imported only for `--http`."""
