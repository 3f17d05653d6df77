"""What the group level found, in plain sentences, for its report and its log."""

ALPHA = 0.05  # a p value below it, after correction where the tables have one, is a finding
