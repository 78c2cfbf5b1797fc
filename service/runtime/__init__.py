"""What any of the three processes needs to run unattended, and the supervisor that runs them together."""
