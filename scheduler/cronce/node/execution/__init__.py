"""Running what this node has claimed, through its supervisor."""
