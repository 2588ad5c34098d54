"""A node: the policy. node.py starts the parts, and state.py is what they share.

timer → slots ─┐
waiting ───────┼→ runner → supervisor → settler → history, followers, release
requests, queue┘
heartbeat, recovery, audit, definitions, alerts: each a routine that looks, acts and sleeps
"""
