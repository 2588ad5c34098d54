"""Earlier releases keep working. Each has a folder in tests/data/releases; record.py says how to add one."""
