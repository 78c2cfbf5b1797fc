"""Live radios. A module speaks one radio's protocol and hands blocks to a `Relay`, which keeps it going."""
