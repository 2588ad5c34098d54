"""Collecting mail. Two nodes doing it at once would handle messages twice."""

import mailbox
from pathlib import Path


def receive(maildir: str) -> None:
    """Print the subject of each new message in a Maildir, and mark it as seen."""
    Path(maildir).parent.mkdir(parents=True, exist_ok=True)
    inbox = mailbox.Maildir(maildir)
    new = {key: message for key, message in inbox.iteritems() if message.get_subdir() == "new"}
    for key, message in new.items():
        print(f"received: {message['Subject']}")
        message.set_subdir("cur")
        message.add_flag("S")
        inbox[key] = message
    print(f"new messages: {len(new)}")
