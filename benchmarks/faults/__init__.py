"""How often planted faults are found, and how often sound data are doubted."""
