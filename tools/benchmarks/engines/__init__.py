"""How to prepare, time and score each engine."""
