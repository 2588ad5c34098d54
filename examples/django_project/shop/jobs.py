from django.core.management import call_command
from django.db import connections


def manage(command: str, **options: object) -> None:
    try:
        call_command(command, **options)
    finally:
        # The worker lives on, and the database may drop an idle connection before the next run.
        connections.close_all()
