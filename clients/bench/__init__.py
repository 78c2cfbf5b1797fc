"""What `doastream bench` measures. Each figure is taken beside a rival on the same machine, turn by turn."""
