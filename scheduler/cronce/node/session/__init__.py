"""A node's standing in the cluster: its lease, its clock, its peers and its definitions."""
