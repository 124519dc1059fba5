"""From finished episodes to statistics, verdicts, and their display."""
