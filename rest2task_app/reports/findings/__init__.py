"""What the group level found, in plain sentences, for its report and its log."""
