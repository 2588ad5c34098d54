"""Simulated nodes on the real store, for test_promises.py. Nothing here sleeps or runs side by side.

database.py   a real MongoDB whose clock the test sets
network.py    calls to the store that stall, land late or lose their replies
node.py       what a node reads, decides and writes
promises.py   what must hold
workloads.py  the jobs
machine.py    the steps that Hypothesis draws
mutants.py    the store with one guard taken out
"""
