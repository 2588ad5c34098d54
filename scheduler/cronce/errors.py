"""The errors that Cronce raises on purpose. Each message is fit to show to a person."""


class CronceError(Exception):
    """The root of Cronce's errors."""


class UsageError(CronceError):
    """The request is wrong, and repeating it will not help."""


class NotFoundError(UsageError):
    """No such job, run, task or node."""


class ConfigError(UsageError):
    """The YAML has mistakes. The message lists all of them."""


class DatabaseError(CronceError):
    """MongoDB could not be reached, or refused."""
