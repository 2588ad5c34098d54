"""What the command line, the HTTP API and `cronce.Client` can do. Each takes a `Store` first.

They return the model's types, or small ones of their own, which `cronce.rows` turns into what users get.
Call them through `connection.Connection`.
"""
