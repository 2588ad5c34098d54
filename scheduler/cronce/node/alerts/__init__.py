"""Delivering the alerts that outcomes and lateness have raised."""
