"""From a lung shape to ventilation to a scanner image."""
