"""The names that `import` gives, and its warnings about what cron did otherwise."""

import pytest
import yaml

from cronce.cli.prepare import import_
from cronce.config.crontab import import_crontab


def name_of(command):
    [name] = yaml.safe_load(import_crontab(f"@daily {command}\n".encode(), "-").yaml)["jobs"]
    return name


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("curl -fsS https://shop.example.com/tasks/send-reminders?page=2", "send-reminders"),
        ("curl -s https://shop.example.com/", "shop-example"),
        ("wget -q -O - https://www.example.com/wp-cron.php?doing_wp_cron >/dev/null", "wp-cron"),
        ("wget -qO- example.co.uk/cron.php", "example-cron"),
        ("wget -O out.html example.com/feeds/refresh", "refresh"),
        ("curl -e https://a.example/b http://localhost:8080/api/v1/reports/run", "reports-run"),
        ('curl "$BASE_URL/jobs/rebuildIndex" | logger', "rebuild-index"),
        ("curl https://example.com/clear-tokens", "clear-tokens"),
        ("curl https://hc-ping.com/abc/start && /opt/backup.sh", "backup"),
        ("timeout 30 nice -n 10 curl --url https://example.com/sitemap.xml", "sitemap"),
        ("bash -o pipefail -ec 'pg_dump shop | gzip'", "pg-dump"),
        ("bash /opt/tidy.sh -c conf", "tidy"),
        ("date >> log; echo start >> log && /opt/tidy.sh", "tidy"),
        ("su - app -c '/srv/tidy.sh'", "tidy"),
        ("runuser -u app -- tidy", "tidy"),
        ("ssh -i id app@host 'cd /srv && ./tidy.sh'", "tidy"),
        ("docker compose -f c.yml exec -T web python manage.py clearsessions", "clearsessions"),
        ("docker run --rm -v /a:/b team/exporter:1.2", "exporter"),
        ("kubectl -n shop exec deploy/web -- rake db:tidy", "db-tidy"),
        ("java -Xmx1g -jar /opt/report-builder.jar", "report-builder"),
        ("php -d memory_limit=1G /srv/shop/cron.php", "shop-cron"),
        ("python3 -c 'from shop.tasks import tidy; tidy()'", "tidy"),
        ("node /srv/mailer/dist/index.js", "mailer-index"),
        ("conda run -n etl python load.py", "load"),
        ("$PYTHON /srv/tidy.py", "tidy"),
        ("cd /srv/shop && ./job.sh", "shop-job"),
        (". /opt/nightly.sh", "nightly"),
        (". ~/.profile; tidy", "tidy"),
        ("mkdir -p /tmp/cache", "mkdir"),
        ("> /var/log/app.log", "empty-app-log"),
    ],
)
def test_a_job_is_named_after_the_work(command, name):
    assert name_of(command) == name


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("curl https://hc-ping.com/5bf66975-d4c7-4bf5-bcc8-b8d8a82ea278", "hc-ping"),
        ("curl -d hi https://hooks.slack.com/services/swordfish", "hooks-slack"),
        ("curl -d hi ntfy.sh/swordfish", "ntfy"),
        ("curl https://app:swordfish@example.com/sync/token/swordfish#swordfish", "sync"),
        ("curl https://app:sword/fish@example.com/sync", "curl"),
        ("curl https://example.com/cron/hunter2", "example-cron"),
        ("curl https://example.com/sync/xQzLmPwRtY/now", "sync"),
        ("curl https://a1b2c3.example.com/?key=swordfish", "example"),
        ("curl -u app:sword.fish -d sword.fish example.com", "example"),
        ("docker run --rm mirror --password swordfish", "mirror"),
        ("docker run --rm mirror swordfish", "mirror"),
        ("uv run --token swordfish tidy.py", "tidy"),
        ("sshpass -p swordfish ssh host tidy", "tidy"),
        ("cronitor exec swordfish /opt/tidy.sh", "tidy"),
        ("""python -c 'login("a; swordfish()")'""", "login"),
    ],
)
def test_a_name_holds_no_secret(command, name):
    assert name_of(command) == name


@pytest.mark.parametrize(
    ("time", "meaning"),
    [
        ("5/10 3 * * *", "5-59/10"),
        ("0 1,6/4 * * *", "6-23/4"),
        ("0 0 * * mon/2", "mon-7/2"),
        ("0 0 * * Saturday", "SAT"),
        ("0 0 1 april *", "APR"),
        ("@Daily", "they do not matter"),
        ("*/10 5-20/3 * jan-jul/2 wed", None),
    ],
)
def test_times_that_debian_rejects_are_imported_with_a_warning(time, meaning):
    imported = import_crontab(f"{time} report\n".encode(), "-")
    assert yaml.safe_load(imported.yaml)["jobs"]["report"]["schedule"] == time
    warnings = [
        warning.message for warning in imported.warnings if "Debian's cron rejects" in warning.message
    ]
    assert [warning.endswith(meaning) for warning in warnings] == [True] * bool(meaning)


def test_the_environment_and_a_container_are_warned_about_once(tmp_path, capfd):
    (tmp_path / "crontab").write_text("@daily a\n@daily b > /proc/1/fd/1\n")
    import_(str(tmp_path / "crontab"), timezone="utc")
    printed, warned = capfd.readouterr()
    assert "timezone: UTC" in printed
    assert [warned.count(words) for words in ("/etc/environment", 'cwd: "~"', "/proc/1/fd")] == [1, 1, 1]
