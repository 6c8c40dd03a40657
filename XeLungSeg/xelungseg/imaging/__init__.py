"""Files to a scan with true geometry, and masks back to files."""
