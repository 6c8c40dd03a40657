"""Scene and widget code. `nodes`, `case` and `alignment` need only MRML, not the application."""
