"""Live radios. Each module speaks one radio's protocol and hands blocks to a sender; `reconnect` keeps it going."""
