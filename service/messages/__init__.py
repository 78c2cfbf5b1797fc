"""One schema for each message, shared by sender, receiver, OpenAPI and the manual."""
