from argparse import ArgumentParser

from django.contrib.auth.models import User
from django.core.management import BaseCommand


class Command(BaseCommand):
    help = "Count the users."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--staff", action="store_true", help="Only staff.")

    def handle(self, *_args: str, staff: bool, **_options: object) -> None:
        users = User.objects.filter(is_staff=True) if staff else User.objects.all()
        self.stdout.write(f"{'Staff' if staff else 'Users'}: {users.count()}")
