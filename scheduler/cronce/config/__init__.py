"""From YAML files to checked jobs, with every mistake placed by file and line."""
