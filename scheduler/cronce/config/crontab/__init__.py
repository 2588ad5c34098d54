"""From a crontab to YAML. Debian's cron is the reference, with cronie's additions."""

from cronce.config.crontab.convert import Imported, import_crontab

__all__ = ["Imported", "import_crontab"]
