"""What a dataset holds: sessions, runs, task maps, phenotypes and folds, and their features."""
