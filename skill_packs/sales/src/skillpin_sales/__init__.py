"""The pack `sales`: a weekly report on a CSV of sales."""
