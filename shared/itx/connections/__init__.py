"""Connections: OAuth credentials that renew themselves, the project's or each person's."""
