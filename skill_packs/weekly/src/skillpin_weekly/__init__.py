"""The pack `weekly`: a report on a week of commits."""
