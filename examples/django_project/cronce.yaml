# Django management commands as jobs. In this folder:
#
#   python manage.py migrate
#   cronce try count-users
#   cronce dev

python:
  # Once in each worker process, so a run does not pay for starting Django.
  setup: django:setup

defaults:
  env:
    DJANGO_SETTINGS_MODULE: shop.settings

jobs:
  count-users:
    description: A command of the project's own, in a warm worker
    every: 5s
    call: shop.jobs:manage
    args: {command: count_users, staff: true}

  clear-sessions:
    description: One of Django's commands, in a fresh process as under cron
    schedule: "15 3 * * *"
    command: [python, manage.py, clearsessions]
