"""A site's cases, their reviews and their stored split."""
