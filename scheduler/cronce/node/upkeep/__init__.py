"""What keeps locks and tasks from staying stuck."""
