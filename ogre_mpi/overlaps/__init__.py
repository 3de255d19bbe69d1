"""From reads to weighted edges."""
