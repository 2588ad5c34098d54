"""What the command line, the HTTP API and `cronce.Client` can do. Each takes a `Store` first.

They return JSON's types, and aware datetimes. Call them through `connection.Connection`.
"""
