"""Winding up attempts, whether they held a lock or a task, and whichever node ran them."""
