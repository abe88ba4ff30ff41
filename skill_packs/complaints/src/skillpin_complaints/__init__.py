"""The pack `complaints`: from a complaint by email to an audited letter, which a person approves."""
