"""Running job code, in processes that can always be killed.

    node process        link.py, over a handle.py for each supervisor, with its watch.py; recipes.py
      supervisor        supervisor.py, in a session of its own; enforces the lease's deadline
                        launches.py starts the runs, and checkup.py says whose fault it is if one cannot
        commands        commands.py, a session each (session.py); their results lie in folders.py
        Python workers  pool.py, sole.py and shared.py on this side; worker.py and async_worker.py on theirs

The supervisor and the workers import only what they need, since every node pays for their memory.
"""
