"""Senders, file readers, the subscriber and the command line."""
