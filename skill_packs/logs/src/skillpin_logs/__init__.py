"""The pack `logs`: the errors in log files, by module and over time."""
