"""Simulated people, and a simulated scanner."""
