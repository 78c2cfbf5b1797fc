"""Simulated radios for `demo` and `simulate`: their scenes, and the truth to show beside the estimates."""
