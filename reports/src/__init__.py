"""Dashboards and the regression gate. Only `dashboard` needs more than the standard library."""
