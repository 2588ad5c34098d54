"""What Cronce keeps, and the policy about it. It is frozen and pure, and takes time as an argument.

lock_transitions.py says all that can happen to a lock, and task_transitions.py says it for a task.
"""
